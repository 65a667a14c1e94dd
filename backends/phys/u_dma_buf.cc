// phys:udmabufN: a buffer of the u-dma-buf driver, which maintains the caches for us.
#include <fcntl.h>
#include <strings.h>
#include <unistd.h>

#include "backends/phys/region.h"
#include "backends/phys/u_dma_buf_export.h"

namespace tbuf::phys {
namespace {

constexpr const char* how_to_load =
    "load the u-dma-buf driver, such as with `modprobe u-dma-buf udmabuf0=0x4000000`";

// A sync command is one number: the offset in the high 32 bits, then the size, whose low four bits
// give way to the direction and a 1. Unlike the sync_offset and sync_size files, it is atomic.
constexpr std::uint64_t size_step = 16;
constexpr std::uint64_t largest_buffer = (std::uint64_t{1} << 32) - size_step;
enum class Direction : std::uint64_t { to_device = 1, from_device = 2 };

std::string folder_of(std::string_view name) {
  return system_path(concat("/sys/class/u-dma-buf/", name));
}

/// The driver's own spelling of a name. A URI's selector arrives in lower case.
std::string spelling_of(std::string_view selector) {
  std::string wanted(selector);
  if (exists(folder_of(wanted))) return wanted;
  for (const std::string& name : names_in(folder_of(""))) {
    if (strcasecmp(name.c_str(), wanted.c_str()) == 0) return name;
  }
  return wanted;
}

/// A cached buffer of a device that does not snoop the caches.
class DriverSyncedBlock : public RegionBlock {
 public:
  DriverSyncedBlock(Mapping mapping, std::uint64_t base, tbuf_identity identity,
                    const std::string& folder)
      : RegionBlock(std::move(mapping), true, base, identity),
        for_device_(open_file(folder + "/sync_for_device", O_WRONLY, how_to_load)),
        for_cpu_(open_file(folder + "/sync_for_cpu", O_WRONLY, how_to_load)) {}

  void flush(const Rows& rows) override {
    rows.for_each_stretch(regions::cheap_gap, [this](std::uint64_t offset, std::uint64_t size) {
      sync(for_device_, Direction::to_device, {offset, size});
    });
  }

  // The driver would discard what the host wrote in a gap. So a command spans only those where no
  // other thread may be writing, which are padding or hold no line of their own, and they are
  // written back first.
  void invalidate(const Rows& rows) override {
    const std::uint64_t gap_limit = rows.gaps_are_padding ? regions::cheap_gap : cache::granule();
    rows.for_each_stretch(gap_limit, [&](std::uint64_t offset, std::uint64_t size) {
      if (size > rows.row_size()) sync(for_device_, Direction::to_device, {offset, size});
      sync(for_cpu_, Direction::from_device, {offset, size});
    });
  }

 private:
  // The kernel discards a line that is covered whole, and first writes back one that is not. So
  // the range is not rounded up, which could lose a neighbour's bytes: a second command, shorter
  // than any line, takes the remainder.
  void sync(const Descriptor& file, Direction direction, Range range) const {
    const std::uint64_t steps = range.size / size_step * size_step;
    if (steps != 0) send(file, direction, {range.offset, steps});
    if (steps != range.size) {
      send(file, direction, {std::max(range.end(), size_step) - size_step, size_step});
    }
  }

  static void send(const Descriptor& file, Direction direction, Range range) {
    const std::string command = concat(
        Hex{range.offset << 32 | range.size | static_cast<std::uint64_t>(direction) << 2 | 1});
    while (pwrite(file.get(), command.data(), command.size(), 0) < 0) {
      if (errno == EINTR) continue;
      fail(ErrorCode::device, "u-dma-buf refused to sync ", range.size, " bytes at offset ",
           range.offset, ": ", describe());
    }
  }

  Descriptor for_device_;
  Descriptor for_cpu_;
};

/// A buffer that is uncached, or whose device snoops the caches.
class CoherentBlock : public RegionBlock {
 public:
  using RegionBlock::RegionBlock;

  void flush(const Rows& /*rows*/) override { cache::fence(); }
  void invalidate(const Rows& /*rows*/) override { cache::fence(); }
};

/// The low two bits of sync_mode are the kind of uncached mapping, if any. The third forces it.
bool maps_cached(std::uint64_t sync_mode, bool wanted) {
  return (sync_mode & 3) == 0 || (wanted && (sync_mode & 4) == 0);
}

/// Without its "quirk-mmap", the driver maps through dma_mmap_coherent (udmabuf_object_mmap), which
/// is uncached for a device that does not snoop. A release that has ioctls and lacks the mode's
/// file was built without the quirk.
bool has_quirk_mmap(const std::string& folder) {
  const std::optional<std::string> mode = read_text(folder + "/quirk_mmap_mode");
  return mode ? *mode != "1" : !exists(folder + "/ioctl_version");
}

}  // namespace

void list_u_dma_buf(const plugin::DeviceList& list) {
  std::vector<std::string> names = names_in(folder_of(""));
  if (names.empty()) names = {"udmabuf0"};
  for (const std::string& name : names) {
    list.add(name, "u-dma-buf buffer",
             why_unreachable(system_path("/dev/" + name), O_RDWR, how_to_load));
  }
}

bool names_u_dma_buf(std::string_view selector) {
  return selector.starts_with("udmabuf") || exists(folder_of(spelling_of(selector)));
}

std::unique_ptr<Source> open_u_dma_buf(const plugin::Uri& uri) {
  const bool wanted = wants_cached(uri, true);
  const std::string name = spelling_of(uri.selector());
  const std::string folder = folder_of(name);
  if (!exists(folder)) fail(ErrorCode::unavailable, "there is no ", folder, "; ", how_to_load);
  const std::uint64_t base = read_number(folder + "/phys_addr");
  const std::uint64_t size = std::min(read_number(folder + "/size"), largest_buffer);
  const bool snoops = read_text(folder + "/dma_coherent") == "1";
  const bool cached =
      maps_cached(read_number(folder + "/sync_mode"), wanted) && (snoops || has_quirk_mmap(folder));

  const std::string path = system_path("/dev/" + name);
  Descriptor file = open_file(path, O_RDWR | (wanted ? 0 : O_SYNC), how_to_load);
  Mapping mapping(file, 0, size);
  if (!mapping) {
    fail(ErrorCode::unavailable, "cannot map ", size, " bytes of ", path, ": ", describe());
  }

  std::shared_ptr<RegionBlock> block;
  if (cached && !snoops) {
    block = std::make_shared<DriverSyncedBlock>(std::move(mapping), base, file.identity(0), folder);
  } else {
    block = std::make_shared<CoherentBlock>(std::move(mapping), cached, base, file.identity(0));
  }
  return std::make_unique<ExportingRegion>(
      std::make_shared<Region>("u-dma-buf buffer", path, std::move(block)), std::move(file));
}

}  // namespace tbuf::phys
