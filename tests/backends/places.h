// Each kind of memory on each backend, over the doubles.
#pragma once

#include <gtest/gtest.h>

#include "tbuf/tbuf.h"
#include "tests/doubles/phys/drivers.h"

namespace tbuf {

using Buffer = std::unique_ptr<TensorBuffer>;
using Bytes = std::vector<std::uint8_t>;

struct Place {
  Device device;
  MemoryKind kind;
  std::string label;

  Buffer create(const TensorDesc& desc) const { return TensorBuffer::create(desc, device, kind); }
};

class OnEveryBackend : public testing::Test {
 protected:
  OnEveryBackend() {
    tree_.put_uio_map("uio0", 0, 0x60000000, region_size);
    for (const char* uri : {"cpu", "sim", "cuda:0", "cuda:1", "xrt:0", "xrt:0?bank=1", "xrt:1",
                            "phys:udmabuf0", "phys:uio0"}) {
      const Device device = Device::open(uri);
      places_.push_back({device, MemoryKind::host, uri + std::string(" host")});
      places_.push_back({device, MemoryKind::shared, uri + std::string(" shared")});
      places_.push_back({device, MemoryKind::device, uri + std::string(" device")});
    }
  }

  const std::vector<Place>& places() const { return places_; }

 private:
  static constexpr std::uint64_t region_size = 1 << 20;

  doubles::SystemTree tree_;
  doubles::UDmaBuf driver_{tree_, "udmabuf0", 0x70000000, region_size};
  std::vector<Place> places_;
};

}  // namespace tbuf
