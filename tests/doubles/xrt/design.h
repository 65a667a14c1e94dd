// The FPGA design that the tests run: its banks, its kernels, and the xclbin that describes them.
//
//   axpy(const float* x, const float* y, float* sum, float a, unsigned int count)
//     sum = a * x + y. One compute unit, with x in bank 0 and the others in bank 1.
//   shift(const char* in, char* out, short delta, unsigned long count)
//     out = in + delta. One compute unit wholly in bank 0, and one in bank 1.
//   tally(const unsigned char* bytes, unsigned int* counts, int count)
//     A histogram of 256 bins, from bank 1 into host memory.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace tbuf::xrt_layer {

struct BankDesign {
  const char* tag;
  bool is_used;
};

inline constexpr std::array<BankDesign, 4> banks{
    {{"DDR[0]", true}, {"DDR[1]", true}, {"DDR[2]", false}, {"HOST[0]", true}}};
inline constexpr std::uint64_t bank_size = 1 << 30;

constexpr std::uint64_t bank_base(unsigned bank) { return (bank + 1ULL) << 36; }

/// Metadata only: it holds no bitstream. Each byte of its UUID is `id`. For a Zynq, the banks are
/// HP ports that all have the addresses of bank 0.
std::string make_xclbin(std::uint8_t id = 0x7B, bool for_zynq = false);

/// Gives the card's bytes at an address.
using Memory = std::function<std::byte*(std::uint64_t address, std::size_t size)>;

/// Does what a compute unit would with these registers. Throws if it reaches past its banks.
void run_compute_unit(unsigned index, const std::uint32_t* registers, bool on_zynq,
                      const Memory& memory);

}  // namespace tbuf::xrt_layer
