#include "core/diagnostics/trace.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <mutex>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/base/cancellation.h"
#include "core/base/fork.h"
#include "core/base/text.h"

namespace tbuf::detail::trace {
namespace {

using Json = nlohmann::json;

/// A JSON array that is whole after every event, however the process ends.
class EventFile {
 public:
  explicit EventFile(int descriptor) : descriptor_(descriptor) {}

  bool append(const Json& event) {
    const std::string text = event.dump(-1, ' ', false, Json::error_handler_t::replace);
    const NoCancellation no_cancellation;
    const std::scoped_lock lock(mutex_);
    const std::string entry = concat(end_ == 0 ? "[\n" : ",\n", text, closing);
    if (write_at_end(entry)) {
      end_ += static_cast<off_t>(entry.size() - closing.size());
      return true;
    }
    const int cause = errno;
    // The disk is full, so keep what fitted.
    if (end_ > 0 && ftruncate(descriptor_, end_) == 0) write_at_end(closing);
    errno = cause;
    return false;
  }

 private:
  static constexpr std::string_view closing = "\n]\n";

  bool write_at_end(std::string_view text) const {
    return std::cmp_equal(pwrite(descriptor_, text.data(), text.size(), end_), text.size());
  }

  const int descriptor_;
  std::mutex mutex_;
  off_t end_ = 0;
};

EventFile* file = nullptr;  // It is never destroyed, as static buffers may outlive main.

void open_file(const char* path) {
  const int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  auto opened = std::make_unique<EventFile>(descriptor);
  if (descriptor < 0 || !opened->append({{"ph", "M"},
                                         {"name", "process_name"},
                                         {"pid", getpid()},
                                         {"args", {{"name", program_invocation_short_name}}}})) {
    const std::string cause = std::generic_category().message(errno);
    if (descriptor >= 0) close(descriptor);
    fail(ErrorCode::io, "cannot write ", quote(path), ", which TBUF_TRACE names: ", cause);
  }
  file = opened.release();
  pthread_atfork(nullptr, nullptr, [] { enabled = false; });  // The file is the parent's.
  enabled = true;
}

}  // namespace

std::atomic<bool> enabled{false};

void start() {
  const char* path = secure_getenv("TBUF_TRACE");
  if (path == nullptr || *path == '\0') return;
  static auto& mutex = *new ForkSafeMutex;
  const std::scoped_lock lock(mutex);
  if (file == nullptr) open_file(path);
}

std::int64_t Slice::now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Slice::write() const noexcept {
  const auto microseconds = [](std::int64_t time) { return static_cast<double>(time) / 1000; };
  const std::int64_t end = now();
  if (!enabled) return;
  try {
    Json details{{"device", device_.uri()}};
    if (!tensor_.empty()) details["tensor"] = tensor_;
    if (bytes_ != 0) details["bytes"] = bytes_;
    bool written = file->append({{"ph", "X"},
                                 {"cat", category_},
                                 {"name", action_},
                                 {"ts", microseconds(begin_)},
                                 {"dur", microseconds(end - begin_)},
                                 {"pid", getpid()},
                                 {"tid", gettid()},
                                 {"args", std::move(details)}});
    if (written && category_ == std::string_view("memory")) {
      written = file->append({{"ph", "C"},
                              {"name", device_.uri()},
                              {"ts", microseconds(end)},
                              {"pid", getpid()},
                              {"args", {{"bytes", device_.counters.bytes_allocated.get()}}}});
    }
    if (!written) enabled = false;
  } catch (const std::exception&) {
    enabled = false;
  }
}

}  // namespace tbuf::detail::trace
