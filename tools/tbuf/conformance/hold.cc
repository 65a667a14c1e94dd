#include "tools/tbuf/conformance/hold.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <thread>

namespace tbuf::conformance {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr std::size_t least_ballast = 1 << 20;

/// The transfers that keep a stream busy. They pile up only if each takes longer than queueing it.
struct Load {
  std::size_t piece;
  std::size_t total;
};

// Each is tried with uploads and then with downloads, since either may block or be at fault. Even
// in the least pieces, the last stays below the length at which queueing waits for a stream.
constexpr Load loads[] = {{least_ballast, 16 << 20}, {4 << 20, 128 << 20}, {16 << 20, 960 << 20}};
static_assert(2 * std::size(loads) == Hold::most_effort + 1);

constexpr std::chrono::milliseconds gate_time_per_effort{10};
constexpr std::chrono::milliseconds look_interval{2};

/// Whether a thread of this process besides the caller is running, or waits for a core or a page.
bool others_are_busy() {
  int busy = 0;
  std::error_code ignored;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    std::string line;
    std::getline(std::ifstream(task.path() / "stat"), line);
    const std::size_t end_of_name = line.rfind(") ");
    if (end_of_name == std::string::npos) continue;
    const char state = line[end_of_name + 2];
    busy += state == 'R' || state == 'D' ? 1 : 0;
  }
  return busy > 1;
}

Seconds processor_time() { return Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC); }

}  // namespace

/// A byte whose read blocks, and a stream of the host that reads it.
class Hold::Gate : public TensorBuffer {
 public:
  Gate(Seconds longest, std::function<void()> before_opening)
      : TensorBuffer(bytes_desc(1, "gate"), location_t::DEVICE_0),
        longest_(longest),
        before_opening_(std::move(before_opening)) {}

  ~Gate() override {
    open();
    reader_.reset();
  }

  /// Returns an event that completes when the gate opens.
  Event close() {
    copy_to_host(0, &byte_, 1, 0, reader_);
    return reader_->record();
  }

  void open() {
    const std::scoped_lock lock(mutex_);
    is_open_ = true;
    opened_.notify_one();
  }

  bool is_open() const { return is_open_; }

 private:
  ItemAddress locate_item(std::size_t /*item*/) override { return {}; }

  // Only time in which the process sleeps or computes is counted, and none in which it waits for a
  // core. So the load on the machine cannot open the gate.
  void read_item(std::size_t /*item*/, std::size_t /*offset*/,
                 std::span<std::byte> /*to*/) override {
    const Seconds start = processor_time();
    for (Seconds slept{}; !opens_soon();) {
      if (!others_are_busy()) slept += look_interval;
      if (slept + processor_time() - start > longest_) open();
    }
    if (before_opening_) before_opening_();
  }

  bool opens_soon() {
    std::unique_lock lock(mutex_);
    return opened_.wait_for(lock, look_interval, [this] { return is_open(); });
  }

  const Seconds longest_;
  const std::function<void()> before_opening_;
  std::mutex mutex_;
  std::condition_variable opened_;
  std::atomic<bool> is_open_ = false;
  std::byte byte_{};
  std::optional<Stream> reader_{std::in_place, Device::open("cpu"), "gate"};
};

Hold::Hold(const Stream& stream, int effort, std::function<void()> before_opening) {
  const Device device = stream.device();
  if (!has_streams(device) || device.backend_table().hold_stream != nullptr) {
    gate_ = std::make_unique<Gate>(gate_time_per_effort * (effort + 1), std::move(before_opening));
    // Otherwise the library would keep the later work to itself, and the backend not see it.
    stream.native_handle();
    stream.wait(gate_->close());
  }
  // If the backend declined the hold, that wait has blocked until the gate opened.
  if (has_streams(device) && (!gate_ || gate_->is_open())) keep_busy(stream, effort);
  end_ = stream.record();
}

Hold::~Hold() = default;

/// Allocates up to `size` bytes on each side, and returns how many the device had room for.
std::size_t Hold::make_ballast(const Device& device, std::size_t size) {
  try {
    ballast_ = TensorBuffer::create(bytes_desc(size, "ballast"), device, MemoryKind::device);
    ballast_on_host_ = host_buffer(device, size);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory || size == least_ballast) throw;
    ballast_.reset();
    return make_ballast(device, least_ballast);
  }
  ballast_->fill_bytes(0);
  ballast_on_host_->fill_bytes(0);
  return size;
}

void Hold::keep_busy(const Stream& stream, int effort) {
  const auto [piece, total] = loads[effort / 2];
  const std::size_t size = make_ballast(stream.device(), piece);
  TensorBuffer* from = ballast_on_host_.get();
  TensorBuffer* to = ballast_.get();
  if (effort % 2 == 1) std::swap(from, to);
  for (std::size_t moved = 0; moved < total; moved += size) queue_copy(from, to, stream);
}

bool Hold::release() {
  while (gate_ && !gate_->is_open() && others_are_busy()) {
    std::this_thread::sleep_for(look_interval / 4.0);
  }
  const bool stood = (ballast_ || !gate_->is_open()) && !end_->is_complete();
  if (gate_) gate_->open();
  return stood;
}

void repeat_until_held(const std::function<bool(int)>& scenario) {
  for (int effort = 0; effort <= Hold::most_effort; ++effort) {
    if (scenario(effort)) return;
  }
}

Witness::Witness(const Device& device)
    : from_(host_buffer(device, specimen_size)),
      to_(TensorBuffer::create(bytes_desc(specimen_size, "witness"), device, MemoryKind::device)),
      stream_(device, "witness") {
  from_->fill_bytes(0);
}

void Witness::let_free_streams_run() const {
  for (int round = 0; round < 4; ++round) {
    queue_copy(from_.get(), to_.get(), stream_);
    stream_.synchronize();
  }
}

}  // namespace tbuf::conformance
