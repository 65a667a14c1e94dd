// Uses device memory that something else allocated, knowing only its addresses.
#include <tbuf/tbuf.h>

#include <array>
#include <cstdio>

using tbuf::DType;
using tbuf::TensorBuffer;
using tbuf::TensorDesc;

/// Stands for a video decoder, which owns its frames and hands out their device addresses.
class Decoder {
 public:
  explicit Decoder(const tbuf::Device& device) : device_(device) {}

  std::uint64_t decode(std::uint8_t grey) {
    const TensorDesc desc("frame", {1, 4, 4, 3}, DType::uint8);
    frames_.push_back(TensorBuffer::create(desc, device_, tbuf::MemoryKind::device));
    frames_.back()->fill_bytes(grey);
    return frames_.back()->device_address().first;
  }

 private:
  tbuf::Device device_;
  std::vector<std::unique_ptr<TensorBuffer>> frames_;
};

int main() {
  const tbuf::Device device = tbuf::Device::open();
  Decoder decoder(device);
  const std::array addresses{decoder.decode(64), decoder.decode(192)};

  // One batch, whose items lie wherever the decoder put them. It frees nothing.
  const auto desc = TensorDesc("frames", {2, 4, 4, 3}, DType::uint8).with_layout("NHWC");
  const auto frames = TensorBuffer::create_unowned_device_tensor_buffer(&desc, addresses.data(),
                                                                        addresses.size(), device);

  const auto input = TensorBuffer::create(
      TensorDesc("input", {2, 3, 4, 4}, DType::float32).with_layout("NCHW"), device);
  TensorBuffer::copy_tensor_buffer(frames.get(), input.get(), {.mean = {128}, .stddev = {64}});

  const auto values = input->read<float>();
  std::printf("%s holds %g to %g\n", input->to_string().c_str(), values[0], values[95]);
  return values[0] == -1 && values[95] == 1 ? 0 : 1;
}
