#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <iostream>
#include <nlohmann/json.hpp>

#include "tools/tbuf/commands.h"
#include "tools/tbuf/output.h"

namespace tbuf::command {
namespace {

using Clock = std::chrono::steady_clock;
using Buffer = std::shared_ptr<TensorBuffer>;

struct Work {
  std::function<void()> once;
  std::size_t bytes = 0;  ///< Of its larger side, or 0 if it moves none.
};

/// The median time of one call, over rounds that are long enough for the clock.
double seconds_per_call(const std::function<void()>& once, double budget) {
  const auto time = [&](std::size_t calls) {
    const Clock::time_point start = Clock::now();
    for (std::size_t call = 0; call < calls; ++call) once();
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  once();
  std::size_t calls = 1;
  std::vector<double> rounds{time(calls)};
  while (rounds.front() < 1e-4) rounds.front() = time(calls *= 4);
  for (double spent = rounds.front(); spent < budget;) spent += rounds.emplace_back(time(calls));
  std::ranges::sort(rounds);
  return rounds[rounds.size() / 2] / static_cast<double>(calls);
}

/// What is measured, on one float32 NHWC image. Each makes its buffers only when its turn comes.
class Cases {
 public:
  Cases(const Device& device, const std::vector<std::int64_t>& shape)
      : device_(device), image_(TensorDesc("image", shape, DType::float32).with_layout("NHWC")) {}

  std::vector<std::pair<std::string, std::function<Work()>>> all() const {
    using enum MemoryKind;
    const std::vector<std::int64_t>& size = image_.get_shape();
    const TensorDesc planes =
        image_.with_shape({size[0], size[3], size[1], size[2]}).with_layout("NCHW");
    const TensorDesc int8 =
        image_.with_dtype(DType::int8).with_quantization(Quantization::fix_point(6));
    const auto converting = [this](const TensorDesc& from, const TensorDesc& to,
                                   const CopyOptions& options = {}) {
      return [=, this] { return copy(filled(from, device), filled(to, device), options); };
    };
    return {
        {"memcpy", [this] { return plain_memcpy(); }},
        {"allocate and free, shared", [this] { return allocate(shared); }},
        {"allocate and free, device", [this] { return allocate(device); }},
        {"sync_for_write", [this] { return sync(&TensorBuffer::sync_for_write); }},
        {"sync_for_read", [this] { return sync(&TensorBuffer::sync_for_read); }},
        {"copy host to device",
         [this] { return copy(filled(image_, host), filled(image_, device)); }},
        {"copy device to host",
         [this] { return copy(filled(image_, device), filled(image_, host)); }},
        {"copy device to device", converting(image_, image_)},
        {"float32 to fix-point int8", converting(image_, int8)},
        {"fix-point int8 to float32", converting(int8, image_)},
        {"float32 to float16", converting(image_, image_.with_dtype(DType::float16))},
        {"float32 NHWC to NCHW", converting(image_, planes)},
        {"uint8 NHWC to normalised float32 NCHW",
         converting(image_.with_dtype(DType::uint8), planes,
                    {.mean = {124, 116, 104}, .stddev = {58, 57, 57}})},
    };
  }

 private:
  Buffer filled(const TensorDesc& desc, MemoryKind kind) const {
    Buffer buffer = TensorBuffer::create(desc, device_, kind);
    buffer->fill_bytes(0x3f);  // About 0.75 as float32.
    return buffer;
  }

  Work plain_memcpy() const {
    const std::size_t size = image_.get_data_size();
    const ByteBuffer from(size);
    const ByteBuffer to(size);
    return {[from, to, size] { std::memcpy(to.data(), from.data(), size); }, size};
  }

  Work allocate(MemoryKind kind) const {
    return {[this, kind] { TensorBuffer::create(image_, device_, kind); }};
  }

  Work sync(void (TensorBuffer::*member)()) const {
    const Buffer buffer = filled(image_, MemoryKind::shared);
    const bool does_nothing = buffer->get_location() != TensorBuffer::location_t::HOST_PHY;
    return {[buffer, member] { (*buffer.*member)(); }, does_nothing ? 0 : image_.get_data_size()};
  }

  Work copy(const Buffer& from, const Buffer& to, const CopyOptions& options = {}) const {
    return {[=] { TensorBuffer::copy_tensor_buffer(from.get(), to.get(), options); },
            image_.get_data_size()};
  }

  Device device_;
  TensorDesc image_;
};

std::string fixed(double value, std::string_view unit) {
  std::array<char, 64> digits{};
  const auto end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, 2);
  return concat(std::string_view(digits.begin(), end.ptr), unit);
}

/// Names the work in hand on a terminal, until it is done.
class Progress {
 public:
  explicit Progress(const std::string& text) {
    if (shown_) std::cerr << text << " ..." << std::flush;
  }
  ~Progress() {
    if (shown_) std::cerr << "\r\x1b[K" << std::flush;
  }

 private:
  bool shown_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace

void bench(const BenchFlags& flags) {
  const Device device = Device::open(flags.device);
  Json results = Json::array();
  Table table{{"WORK on " + device.uri(), "SHAPE", "TIME", "RATE", "TIME / MEMCPY"}};
  for (const std::vector<std::int64_t>& shape :
       {std::vector<std::int64_t>{1, 224, 224, 3}, {1, 1080, 1920, 3}}) {
    const std::string size = concat(shape[0], "x", shape[1], "x", shape[2], "x", shape[3]);
    const Cases cases(device, shape);
    std::optional<double> memcpy_seconds;
    for (const auto& [name, prepare] : cases.all()) {
      const Progress progress(concat(size, ": ", name));
      Json& result = results.emplace_back(Json{{"name", name}, {"shape", shape}});
      std::vector<std::string>& row = table.emplace_back(std::vector{name, size});
      try {
        const Work work = prepare();
        const double seconds = seconds_per_call(work.once, flags.seconds);
        if (!memcpy_seconds) memcpy_seconds = seconds;
        result["seconds"] = seconds;
        row.push_back(fixed(seconds * 1e6, " us"));
        if (work.bytes == 0) continue;
        const double rate = static_cast<double>(work.bytes) / seconds;
        result["bytes_per_second"] = rate;
        result["time_over_memcpy"] = seconds / *memcpy_seconds;
        row.insert(row.end(), {fixed(rate / 1e9, " GB/s"), fixed(seconds / *memcpy_seconds, "")});
      } catch (const Error& error) {
        // A small device still gets the rows that fit.
        if (error.code() != ErrorCode::out_of_memory || !memcpy_seconds) throw;
        result["skipped"] = error.what();
        row.push_back(concat("skipped: ", error.what()));
      }
    }
  }
  flags.json ? print_json({{"device", device.uri()}, {"results", results}}) : print_table(table);
}

}  // namespace tbuf::command
