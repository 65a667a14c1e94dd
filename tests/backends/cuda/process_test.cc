// Exit and fork. This process never starts CUDA, so that each child can. It runs on a GPU too.
#include <gtest/gtest.h>

#include "tbuf/tbuf.h"

namespace tbuf {
namespace {

const TensorDesc desc("kept", {1, 64}, DType::uint8);

// Older than the driver, and so destroyed after it has shut down.
std::optional<Stream> static_stream;
std::unique_ptr<TensorBuffer> static_buffers[2];

TEST(Process, StaticBuffersEndQuietly) {
  const auto run = [] {
    static_stream.emplace(Device::open("cuda:0"));
    static_buffers[0] = TensorBuffer::create(desc, static_stream->device());
    static_buffers[1] = TensorBuffer::create(desc, *static_stream);
    static_buffers[1]->fill_bytes(1, static_stream);
    std::exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "^$");
}

TEST(Process, AChildCanUseCudaAfterItsParentUsedTheCpu) {
  const auto parents = TensorBuffer::create(desc, Device::open("cpu"));
  parents->fill_bytes(42);
  const auto run = [&] {
    const auto buffer = TensorBuffer::create(desc, Device::open("cuda:0"), MemoryKind::device);
    TensorBuffer::copy_tensor_buffer(parents.get(), buffer.get());
    std::_Exit(buffer->read<std::uint8_t>()[63]);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(42), "^$");
}

}  // namespace
}  // namespace tbuf
