// phys:mem?base=..&size=..: reserved memory, through /dev/mem.
#include <fcntl.h>

#include "backends/phys/iomem.h"
#include "backends/phys/region.h"

namespace tbuf::phys {
namespace {

constexpr const char* how_to_name =
    "name the reserved region, as in phys:mem?base=0x70000000&size=64M";
constexpr const char* how_to_reserve =
    "reserve it with a no-map reserved-memory node in the device tree, or on x86 with "
    "memmap=SIZE$BASE on the kernel's command line";

// See devmem_is_allowed in Linux's lib/devmem_is_allowed.c.
constexpr const char* how_to_map_ram =
    "a kernel with CONFIG_STRICT_DEVMEM maps no System RAM, even if it is reserved: add no-map to "
    "its node, or use phys:udmabuf0 for cached memory";

#if defined(__x86_64__)
constexpr bool caches_outside_ram = true;
#else
constexpr bool caches_outside_ram = false;  // It is device memory there, whatever was asked for.
#endif

Extent named_extent(const plugin::Uri& uri) {
  const std::optional<std::uint64_t> base = uri.number("base");
  const std::optional<std::uint64_t> size = uri.number("size");
  if (!base || !size || *size == 0) fail(ErrorCode::invalid_argument, how_to_name);
  if (*base >= physical_address_limit || *size > physical_address_limit - *base) {
    fail(ErrorCode::invalid_argument, *size, " bytes at ", Hex{*base},
         " pass the end of physical memory");
  }
  return {*base, *size};
}

/// A kernel without STRICT_DEVMEM maps its own memory for anyone who asks.
MemoryUse require_reserved(Extent extent, bool cached) {
  const MemoryUse use = memory_use(read_text(system_path("/proc/iomem")).value_or(""), extent);
  if (use == MemoryUse::kernel_ram) {
    fail(ErrorCode::invalid_argument, "the ", extent.size, " bytes at ", Hex{extent.address},
         " overlap RAM that the kernel uses (see /proc/iomem); ", how_to_reserve);
  }
  if (cached && !caches_outside_ram && use != MemoryUse::reserved_ram) {
    fail(ErrorCode::unsupported, "/proc/iomem does not show ", Hex{extent.address},
         " as reserved System RAM, and /dev/mem maps all else uncached; drop cached=1, or use "
         "phys:udmabuf0");
  }
  return use;
}

}  // namespace

void list_dev_mem(const plugin::DeviceList& list) {
  list.add("mem", "Reserved memory through /dev/mem", how_to_name);
}

std::unique_ptr<Source> open_dev_mem(const plugin::Uri& uri) {
  const Extent extent = named_extent(uri);
  const bool cached = wants_cached(uri, false);
  if (cached) cache::require_maintenance();
  const MemoryUse use = require_reserved(extent, cached);

  const std::string path = system_path("/dev/mem");
  const Descriptor file = open_file(path, O_RDWR | (cached ? 0 : O_SYNC),
                                    "boot a kernel with CONFIG_DEVMEM, or use phys:udmabuf0");
  Mapping mapping(file, extent.address, extent.size);
  if (!mapping) {
    fail(ErrorCode::unavailable, "cannot map ", extent.size, " bytes at ", Hex{extent.address},
         " from ", path, ": ", describe(), "; ",
         use == MemoryUse::reserved_ram ? how_to_map_ram : how_to_reserve);
  }
  return std::make_unique<Region>(
      "Reserved memory", path,
      std::make_shared<RegionBlock>(std::move(mapping), cached, extent.address,
                                    file.identity(extent.address)));
}

}  // namespace tbuf::phys
