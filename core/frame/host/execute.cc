#include "core/frame/host/execute.h"

#include <algorithm>
#include <atomic>
#include <string_view>

#include "core/base/helper_threads.h"
#include "core/base/text.h"
#include "core/convert/simd/kernels.h"
#include "core/frame/host/band.h"
#include "core/frame/planes.h"
#include "core/frame/spare.h"

namespace tbuf::frame {
namespace {

// A band of this many levels stays near the core, and hides the cost of starting its conversion.
constexpr int band_levels = 24 << 10;

/// A call, cut into bands that any number of threads take in turn. It keeps its tables and scratch
/// memory for the next call.
class BandSchedule {
 public:
  /// All allocation happens here, on the caller's thread and before anything is written.
  void prepare(const BandSettings& settings, std::span<const HostItem> items, int threads) {
    settings_ = &settings;
    items_ = items;
    resizers_.resize(std::max(resizers_.size(), items.size()));
    resizer_of_item_.clear();
    std::size_t scratch_size = 0;
    Resizer* resizer = nullptr;
    for (const HostItem& item : items) {
      const Resizer::Shape shape(settings.work, item.work, settings.kernels);
      if (resizer == nullptr || resizer->shape() != shape) {
        resizer = resizer == nullptr ? resizers_.data() : resizer + 1;
        resizer->prepare(shape);
        scratch_size = std::max(scratch_size, resizer->scratch_size());
      }
      resizer_of_item_.push_back(resizer);
    }
    writers_.resize(std::max<std::size_t>(writers_.size(), threads));
    for (int i = 0; i < threads; ++i) writers_[i].reserve(settings, scratch_size);
    next_writer_ = 0;
    next_band_ = 0;
  }

  void work() noexcept {
    BandWriter& writer = writers_[next_writer_++];
    const int rows = settings_->rows;
    const std::size_t bands = (settings_->work.height + rows - 1) / rows;
    for (std::size_t band; (band = next_band_++) < bands * items_.size();) {
      writer.write(*settings_, items_[band / bands], *resizer_of_item_[band / bands],
                   static_cast<int>(band % bands) * rows);
    }
  }

 private:
  const BandSettings* settings_ = nullptr;
  std::span<const HostItem> items_;
  std::vector<Resizer> resizers_;
  std::vector<const Resizer*> resizer_of_item_;  // Neighbours of one shape share theirs.
  std::vector<BandWriter> writers_;
  std::atomic<std::size_t> next_writer_ = 0;
  std::atomic<std::size_t> next_band_ = 0;
};

void execute_singly(const tbuf_preprocessing& work, const HostItem& item) {
  for (int y = 0; y < work.height; ++y) {
    for (int x = 0; x < work.width; ++x) {
      convert::store_pixel(work, item.to, x, y,
                           convert::levels_at(work, item.work, item.planes.data(), x, y));
    }
  }
}

/// Roughly the bytes of an item's frame that are read. Only antialiasing reads every row.
std::size_t bytes_read(const tbuf_preprocessing& work, const tbuf_preprocessing_item& item) {
  const int height = item.source.height;
  const Rect rows{0, 0, item.source.width,
                  work.antialias != 0 ? height : std::min(height, 2 * item.target.height)};
  std::size_t bytes = 0;
  for (int plane = 0; plane < plane_count(item.format); ++plane) {
    const Rect part = bytes_of(item.format, plane, rows);
    bytes += static_cast<std::size_t>(part.width) * part.height;
  }
  return bytes;
}

}  // namespace

const Kernels& kernels_like(const convert::Kernels& conversion) {
  for (const Kernels* kernels : compiled_kernels()) {
    if (std::string_view(kernels->name) == conversion.name) return *kernels;
  }
  fail(ErrorCode::unsupported, "this build has no frame kernels for ", conversion.name);
}

void execute(const tbuf_preprocessing& work, const Output& output,
             std::span<const HostItem> items) {
  std::size_t read = 0;
  for (const HostItem& item : items) read += bytes_read(work, item.work);
  execute(work, output, items, convert::Tuning::choose(read, output.filled().get_data_size()));
}

void execute(const tbuf_preprocessing& work, const Output& output, std::span<const HostItem> items,
             const convert::Tuning& tuning) {
  if (tuning.kernels == nullptr) {
    for (const HostItem& item : items) execute_singly(work, item);
    return;
  }
  const int rows = std::clamp(band_levels / (work.width * work.channels), 1, work.height);
  const BandSettings settings{
      work, output, kernels_like(*tuning.kernels), {tuning.kernels, tuning.stream}, rows};
  const Spare<BandSchedule> schedule;
  schedule->prepare(settings, items, tuning.threads);
  if (tuning.threads == 1) return schedule->work();
  convert::run_together(
      tuning.threads, [](void* shared) noexcept { static_cast<BandSchedule*>(shared)->work(); },
      &*schedule);
}

}  // namespace tbuf::frame
