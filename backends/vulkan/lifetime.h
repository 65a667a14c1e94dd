#pragma once

#include <functional>
#include <memory>

namespace tbuf::vulkan {

/// Tells whether a device's driver may still be called. A driver's threads are not in a forked
/// child, and at exit its static objects may be destroyed before the program's. Objects that remain
/// then are left to the end of the process.
class DriverLifetime {
 public:
  /// Make it after the device. At exit, `finish` is the last to call the driver.
  explicit DriverLifetime(std::function<void()> finish);
  DriverLifetime(const DriverLifetime&) = delete;
  DriverLifetime& operator=(const DriverLifetime&) = delete;
  ~DriverLifetime();

  bool is_over() const;

 private:
  static void end_all();

  const std::function<void()> finish_;
  const unsigned era_;
};

/// Keeps an object that only a driver could destroy, where a leak checker still finds it.
void abandon(std::shared_ptr<void> object);

}  // namespace tbuf::vulkan
