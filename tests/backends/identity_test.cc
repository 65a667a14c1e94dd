// Two ways to one object are ordered as one, though neither their pointers nor their addresses
// agree.
#include "backends/posix/descriptor.h"
#include "tests/backends/places.h"

namespace tbuf {
namespace {

using Identities = OnEveryBackend;
using HandleType = MemoryHandle::Type;

const TensorDesc& page() {
  static const TensorDesc desc("page", {1, 4096}, DType::uint8);
  return desc;
}

/// Queues a fill that runs only once something waits for it, and reads through the other buffer.
void expect_one_object(TensorBuffer& written, TensorBuffer& read) {
  written.fill_bytes(1);
  const Stream late(Device::open("sim?latency=600000000"));
  const Buffer delay = TensorBuffer::create(page(), late);
  const Stream stream(written.get_device());
  delay->fill_bytes(0, late);
  stream.wait(late.record());
  written.fill_bytes(2, stream);
  EXPECT_EQ(read.read<std::uint8_t>()[0], 2);
}

TEST_F(Identities, AShareableBufferAndAnImportOfItsMemfd) {
  const Buffer owned = TensorBuffer::create(page(), Device::open("cpu?shareable=1"));
  const MemoryHandle handle = owned->export_memory(HandleType::memfd);
  const posix::Descriptor file(static_cast<int>(handle.value));
  expect_one_object(*owned, *TensorBuffer::import_memory(page(), handle, Device::open("cpu")));
}

TEST_F(Identities, TwoImportsOfADmaBuf) {
  const doubles::DmaBuf exporter(8192);
  const auto import = [&](std::uint64_t offset, const char* uri) {
    const auto file = static_cast<std::uint64_t>(exporter.file.get());
    return TensorBuffer::import_memory(page(), {HandleType::dma_buf, file, offset},
                                       Device::open(uri));
  };
  expect_one_object(*import(64, "phys:dmabuf"), *import(4096, "phys:uio0"));
}

TEST_F(Identities, AnXrtObjectAndAnImportOfItsHandle) {
  const Buffer owned = TensorBuffer::create(page(), Device::open("xrt:0"), MemoryKind::device);
  expect_one_object(*owned,
                    *TensorBuffer::import_memory(page(), owned->export_memory(HandleType::native),
                                                 Device::open("xrt:0?bank=1")));
}

}  // namespace
}  // namespace tbuf
