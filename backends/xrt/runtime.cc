#include "backends/xrt/runtime.h"

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <mutex>
#include <set>
#include <system_error>

namespace tbuf::xrt_backend {
namespace {

using plugin::concat;
using plugin::fail;

std::atomic<bool> is_exiting{false};

}  // namespace

void rethrow(ErrorCode code, const std::string& action, const std::string& remedy) {
  try {
    throw;
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::out_of_memory, action, ": the driver gave no memory; ", remedy);
  } catch (const std::system_error& failure) {
    const int number = std::abs(failure.code().value());
    if (number == ENODEV && code == ErrorCode::device) {
      throw plugin::DeviceLost(concat(action, ": ", failure.what(),
                                      "; the card was removed or reset, so open it again"));
    }
    fail(number == ENOMEM ? ErrorCode::out_of_memory : code, action, ": ", failure.what(), "; ",
         remedy);
  } catch (const std::exception& failure) {
    fail(code, action, ": ", failure.what(), "; ", remedy);
  }
}

void rethrow_as_shortage(const std::string& action, const std::string& remedy) {
  try {
    throw;
  } catch (const std::system_error& failure) {
    if (std::abs(failure.code().value()) == ENODEV) rethrow(ErrorCode::device, action, remedy);
    fail(ErrorCode::out_of_memory, action, ": the driver gave no memory; ", remedy);
  } catch (...) {
    rethrow(ErrorCode::device, action, remedy);
  }
}

void watch_for_exit() {
  [[maybe_unused]] static const int registered = std::atexit([] { is_exiting = true; });
}

void release(std::shared_ptr<void> holder) {
  if (is_exiting) keep_for_ever(std::move(holder));
}

void keep_for_ever(std::shared_ptr<void> holder) {
  static std::mutex mutex;
  static auto& kept = *new std::set<std::shared_ptr<void>>;
  const std::lock_guard lock(mutex);
  kept.insert(std::move(holder));
}

}  // namespace tbuf::xrt_backend
