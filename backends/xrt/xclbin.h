// Reading an xclbin, and naming its memory banks.
#pragma once

#include <xrt/xrt_bo.h>
#include <xrt/xrt_device.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tbuf::xrt_backend {

/// `name` stands for it in errors.
xrt::xclbin parse_xclbin(const std::vector<char>& bytes, const std::string& name);
xrt::xclbin read_xclbin(const std::string& path);

struct Bank {
  std::uint32_t index;
  std::string tag;  ///< "DDR[1]", "HBM[3]"
  std::uint64_t base;
  std::uint64_t size;
  bool is_host_memory;

  explicit Bank(const xrt::xclbin::mem& memory);

  bool contains(std::uint64_t address) const { return address - base < size; }
  /// On Zynq each port of the fabric into the one memory is listed as a bank.
  bool is_same_memory(const Bank& other) const {
    return index == other.index || (size != 0 && base == other.base && size == other.size);
  }
};

/// Those that can hold buffers, by index.
std::vector<Bank> usable_banks(const std::vector<xrt::xclbin::mem>& memories);

/// "bank 0 (DDR[0]), bank 1 (DDR[1])"
std::string to_string(const std::vector<Bank>& banks);

/// The bank of a buffer object.
std::uint32_t bank_of(const xrt::bo& object);

}  // namespace tbuf::xrt_backend
