#include "tests/core/frame/on_device.h"

#include <tbuf/tbuf.h>

#include <list>

#include "tests/core/frame/expectation.h"
#include "tests/core/frame/reference.h"

namespace tbuf::frame_cases {
namespace {

using Buffer = std::unique_ptr<TensorBuffer>;

/// One case's memory.
class Trial {
 public:
  Trial(const Case& call, const Devices& devices) : call_(call) {
    std::vector<Frame> pictures;
    pictures.reserve(call.pictures.size());
    for (const Picture& picture : call.pictures) pictures.push_back(place(picture, devices.frames));
    for (const auto& [index, area] : call.crops) frames_.push_back(pictures[index].crop(area));
    storage_ = place(call.before, devices.output);
    output_ = storage_->view(call.output);
    // Joining the items again makes the library treat them as lying apart.
    if (call.seed % 7 == 0 && call.output.get_layout()[0] == 'N' && call.output.is_dense() &&
        bit_width(call.output.get_dtype()) >= 8 && call.output.get_quantization().axis() != 0) {
      output_ = TensorBuffer::from_items(std::array{output_.get()});
    }
  }

  testing::AssertionResult run(const std::optional<Stream>& stream) {
    const FrameMappings placed = preprocess(frames_, *output_, call_.options, stream);
    if (stream) stream->synchronize();
    for (std::size_t i = 0; i < frames_.size(); ++i) {
      if (placed[i] == reference_mapping(call_, call_.crops[i])) continue;
      return testing::AssertionFailure() << "frame " << i << " is misplaced: " << call_.to_string();
    }
    Bytes stored(call_.before.size());
    storage_->copy_to_host(0, stored.data(), stored.size(), 0);
    return Expectation(call_).is_met_by(stored);
  }

 private:
  bool guards_the_end() const { return call_.seed % 13 < 9; }

  Buffer place(const Bytes& bytes, const std::string& uri) {
    const TensorDesc desc("bytes", {1, std::ssize(bytes)}, DType::uint8);
    if (uri.empty()) {
      return TensorBuffer::wrap_host(desc, guarded_.emplace_back(bytes, guards_the_end()).data());
    }
    const MemoryKind kind = call_.seed % 11 < 5 ? MemoryKind::shared : MemoryKind::device;
    Buffer buffer = TensorBuffer::create(desc, Device::open(uri), kind);
    buffer->copy_from_host(0, bytes.data(), bytes.size(), 0);
    return buffer;
  }

  Frame place(const Picture& picture, const std::string& uri) {
    if (uri.empty()) {
      std::vector<Frame::Plane<const void*>> planes;
      planes.reserve(picture.planes.size());
      for (const auto& [pitch, bytes] : picture.planes) {
        planes.push_back({guarded_.emplace_back(bytes, guards_the_end()).data(), pitch});
      }
      return Frame::wrap_host(picture.format, picture.width, picture.height, planes, picture.color);
    }
    Bytes all;
    std::vector<Frame::Plane<std::size_t>> planes;
    for (const auto& [pitch, bytes] : picture.planes) {
      planes.push_back({all.size(), pitch});
      all.insert(all.end(), bytes.begin(), bytes.end());
    }
    return Frame::view(*place(all, uri), picture.format, picture.width, picture.height, planes,
                       picture.color);
  }

  const Case& call_;
  std::list<GuardedBytes> guarded_;
  std::vector<Frame> frames_;
  Buffer storage_;
  Buffer output_;
};

}  // namespace

testing::AssertionResult cases_hold(const Devices& devices, unsigned count, unsigned first) {
  // These stay open from one case to the next.
  std::vector<Device> open;
  for (const std::string& uri : {devices.frames, devices.output}) {
    if (!uri.empty()) open.push_back(Device::open(uri));
  }
  std::optional<Stream> stream;
  if (!devices.stream.empty()) stream.emplace(Device::open(devices.stream));
  for (unsigned seed = first; seed < first + count; ++seed) {
    const Case call(seed);
    try {
      const bool is_queued = (seed + seed / 10) % 2 == 1;
      auto result = Trial(call, devices).run(is_queued ? stream : std::nullopt);
      if (!result) return result;
    } catch (const Error& error) {
      return testing::AssertionFailure() << error.what() << ": " << call.to_string();
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace tbuf::frame_cases
