// Memory that something else owns: raw addresses, imports and exports.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "tools/tbuf/conformance/check.h"

namespace tbuf::conformance {
namespace {

using Type = MemoryHandle::Type;

std::size_t page_size() { return static_cast<std::size_t>(sysconf(_SC_PAGESIZE)); }

void address_reaches_bytes(const Subject& subject) {
  const Specimen before(subject, specimen_size, 1);
  Specimen specimen(subject);
  const Specimen after(subject, specimen_size, 2);
  Bytes seen;
  optional_step([&] { seen = address_read(*specimen); });
  // Nothing is written through an address until reading has shown it to be right.
  require_equal(seen, specimen.expected(), "the bytes at data_phy()");
  for (const Extent extent : awkward_extents()) {
    const Bytes bytes = specimen.expect_new(extent);
    specimen->copy_from_host(0, bytes.data(), extent.size, extent.offset);
    require_equal(address_read(*specimen.view(extent)), bytes,
                  describe("a view", extent) + " at its data_phy()");
    address_write(*specimen, extent.offset, specimen.expect_new(extent));
    specimen.verify(describe("a write to data_phy()", extent));
  }
  before.verify("writes to another buffer's address");
  after.verify("writes to another buffer's address");
}

void unowned_items(const Subject& subject) {
  constexpr Extent item{512, 16};
  std::array homes{Specimen(subject, 1024, 1), Specimen(subject, 1024, 2)};
  const TensorDesc desc("unowned", {2, 4}, DType::float32);
  std::array<std::uint64_t, 2> addresses{};
  Bytes seen(2 * item.size);
  Buffer unowned;
  optional_step([&] {
    for (std::size_t i = 0; i < homes.size(); ++i) {
      addresses[i] = homes[i]->device_address({0, item.offset}).first;
    }
    unowned = TensorBuffer::create_unowned_device_tensor_buffer(&desc, addresses.data(),
                                                                addresses.size(), subject.device);
    unowned->copy_to_host(0, seen.data(), seen.size(), 0);
  });
  require(unowned->device_address({1, 1}) == std::pair{addresses[1] + 4, std::size_t{12}},
          "element (1, 1) is not 4 bytes into the second address");
  Bytes bytes = pattern(2 * item.size, 3);
  for (std::size_t i = 0; i < homes.size(); ++i) {
    require_equal(slice(seen, i * item.size, item.size), homes[i].expected(item),
                  concat("unowned item ", i));
    homes[i].expect(item.offset, slice(bytes, i * item.size, item.size));
  }
  unowned->copy_from_host(0, bytes.data(), bytes.size(), 0);
  unowned.reset();
  // If those addresses were freed, this is likely to get them.
  const Specimen newcomer(subject, 1024, 4);
  for (const Specimen& home : homes) home.verify("an unowned buffer wrote it and went");
}

void import_host_pointer(const Subject& subject) {
  const std::size_t size = 2 * page_size();
  void* const pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "the host has no memory");
  const std::shared_ptr<void> owner(pages, [size](void* mapped) { munmap(mapped, size); });
  auto* const bytes = static_cast<std::uint8_t*>(pages);
  std::fill_n(bytes, size, 0);

  const auto pointer = reinterpret_cast<std::uint64_t>(pages);
  Buffer imported;
  optional_step([&] {
    imported = TensorBuffer::import_memory(bytes_desc(size), {Type::host_pointer, pointer},
                                           subject.device);
  });
  require(imported->data().first == pointer, "the import is a copy: data() is another pointer");
  const Bytes input = pattern(size, 1);
  std::ranges::copy(input, bytes);
  imported->sync_for_write();
  require_equal(device_read(*imported), input, "the device's side of imported memory");
  const Bytes output = pattern(size, 2);
  device_write(*imported, 0, output);
  imported->sync_for_read();
  imported.reset();
  require_equal({bytes, bytes + size}, output, "the caller's memory after the device wrote it");
}

template <Type type>
void export_and_import(const Subject& subject) {
  const Extent part{page_size(), page_size()};
  std::optional<Specimen> specimen(std::in_place, subject, 3 * page_size());
  MemoryHandle handle{};
  optional_step([&] { handle = specimen->view(part)->export_memory(type); });
  Buffer imported;
  {
    const std::shared_ptr<void> closer(nullptr, [&](void*) {
      if (type != Type::native) close(static_cast<int>(handle.value));
    });
    optional_step([&] {
      imported = TensorBuffer::import_memory(bytes_desc(part.size), handle, subject.device);
    });
  }
  require_equal(device_read(*imported), specimen->expected(part), "an imported view");
  device_write(**specimen, part.offset, specimen->expect_new(part));
  require_equal(device_read(*imported), specimen->expected(part),
                "an import after its source was written");
  device_write(*imported, 3, specimen->expect_new({part.offset + 3, 100}));
  specimen->verify("a write to its import");
  if (type == Type::native) {
    imported.reset();
    specimen->verify("its import was released");
    return;
  }
  const Bytes last = specimen->expected(part);
  specimen.reset();
  require_equal(device_read(*imported), last, "an import whose source is gone");
}

}  // namespace

std::vector<Check> foreign_checks() {
  const std::vector kinds{MemoryKind::shared, MemoryKind::device};
  return {
      {"data_phy reaches the bytes", kinds, address_reaches_bytes},
      {"unowned addresses", kinds, unowned_items},
      {"import of a host pointer", {MemoryKind::shared}, import_host_pointer},
      {"export and import of a dma-buf", kinds, export_and_import<Type::dma_buf>},
      {"export and import of a memfd", kinds, export_and_import<Type::memfd>},
      {"export and import of a native handle", kinds, export_and_import<Type::native>},
  };
}

}  // namespace tbuf::conformance
