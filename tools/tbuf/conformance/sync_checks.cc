// Raw pointers, and the syncs that their users make by hand.
#include <algorithm>

#include "tools/tbuf/conformance/check.h"

namespace tbuf::conformance {
namespace {

void sync_for_write(const Subject& subject) {
  Specimen specimen(subject);
  for (const Extent extent : awkward_extents()) {
    raw_write(*specimen, extent.offset, specimen.expect_new(extent));
    specimen->sync_for_write(extent.offset, extent.size);
    specimen.verify(describe("sync_for_write", extent));
  }
}

void sync_for_read(const Subject& subject) {
  Specimen specimen(subject);
  for (const Extent extent : awkward_extents()) {
    // The old bytes are in the cache now, if there is one.
    raw_read(*specimen, extent);
    device_write(*specimen, extent.offset, specimen.expect_new(extent));
    specimen->sync_for_read(extent.offset, extent.size);
    require_equal(raw_read(*specimen, {0, specimen_size}), specimen.expected(),
                  concat("the host's side after ", describe("sync_for_read", extent)));
  }
}

void range_in_every_item(const Subject& subject) {
  constexpr std::size_t item_size = 3000;
  Specimen specimen(subject);
  const Buffer batch = specimen->view(TensorDesc("batch", {3, item_size}, DType::uint8));
  for (std::size_t offset = 70; offset < specimen_size; offset += item_size) {
    raw_write(*specimen, offset, specimen.expect_new({offset, 9}));
  }
  batch->sync_for_write(70, 9);
  specimen.verify("sync_for_write of bytes [70, 79) in each item");
  for (std::size_t offset = 500; offset < specimen_size; offset += item_size) {
    device_write(*specimen, offset, specimen.expect_new({offset, 9}));
  }
  batch->sync_for_read(500, 9);
  require_equal(raw_read(*specimen, {0, specimen_size}), specimen.expected(),
                "the host's side after sync_for_read of bytes [500, 509) in each item");
}

void views_sync(const Subject& subject) {
  constexpr Extent outer_extent{4000, 900};
  constexpr Extent inner_extent{4300, 77};
  Specimen specimen(subject);
  const Buffer inner =
      specimen.view(outer_extent)
          ->view(bytes_desc(inner_extent.size), inner_extent.offset - outer_extent.offset);
  raw_write(*inner, 0, specimen.expect_new(inner_extent));
  specimen->sync_for_write();
  specimen.verify("a write through a view and a sync of its parent");
  raw_write(*inner, 0, specimen.expect_new(inner_extent));
  inner->sync_for_write();
  specimen.verify("a sync of a view of a view");
  device_write(*specimen, inner_extent.offset, specimen.expect_new(inner_extent));
  inner->sync_for_read();
  require_equal(raw_read(*inner, {0, inner_extent.size}), specimen.expected(inner_extent),
                "a view of a view after sync_for_read");
}

void no_dirty_lines(const Subject& subject) {
  const Buffer buffer = subject.create(bytes_desc(specimen_size));
  const Bytes output(specimen_size, 0xAB);
  device_write(*buffer, 0, output);
  buffer->sync_for_read();
  require_equal(raw_read(*buffer, {0, specimen_size}), output, "the device's first output");
  require_equal(device_read(*buffer), output, "the device's side after sync_for_read");
}

void granularity(const Subject& subject) {
  const std::size_t granule = std::max<std::size_t>(subject.device.sync_granularity(), 64);
  if (granule > 65536) throw Skip{"the device syncs whole allocations"};
  Specimen specimen(subject, 4 * granule);
  // Memory need not begin on a granule, so the two sides stay a whole one apart.
  const Extent low{granule / 2, granule / 2};
  const Extent high{2 * granule, granule / 2};
  for (const auto& [hosts, devices] : {std::pair{low, high}, {high, low}}) {
    device_write(*specimen, devices.offset, specimen.expect_new(devices));
    raw_write(*specimen, hosts.offset, specimen.expect_new(hosts));
    specimen->sync_for_write(hosts.offset, hosts.size);
    specimen.verify(describe("sync_for_write", hosts) + ", a granule from the device's output");

    device_write(*specimen, devices.offset, specimen.expect_new(devices));
    raw_write(*specimen, hosts.offset, specimen.expect_new(hosts));
    specimen->sync_for_read(devices.offset, devices.size);
    specimen->sync_for_write(hosts.offset, hosts.size);
    specimen.verify(describe("sync_for_read", devices) + ", a granule from the host's writes");
  }
}

}  // namespace

std::vector<Check> sync_checks() {
  const std::vector kinds{MemoryKind::host, MemoryKind::shared};
  return {
      {"sync_for_write", kinds, sync_for_write},
      {"sync_for_read", kinds, sync_for_read},
      {"a sync's range in every item", kinds, range_in_every_item},
      {"syncs of views", kinds, views_sync},
      {"allocation leaves no dirty line", kinds, no_dirty_lines},
      {"syncs keep to their granules", kinds, granularity},
  };
}

}  // namespace tbuf::conformance
