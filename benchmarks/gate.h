#pragma once

#include <tbuf/tbuf.h>

#include <memory>

namespace tbuf::bench {

/// `cpu`, or a `sim` that does not hold work back by itself.
inline Device prompt_device(const std::string& backend) {
  return Device::open(backend == "sim" ? "sim?latency=0" : backend);
}

/// Keeps streams from running their work, so that it piles up whatever the machine's speed. Only
/// one gate may be closed at a time.
class Gate {
 public:
  explicit Gate(const Device& device);
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() { open(); }

  /// Closes the gate, and makes the stream's later work wait behind it.
  void hold(const Stream& stream);
  void open();

 private:
  std::unique_ptr<Runner> runner_;
  Stream stream_;
  bool is_closed_ = false;
};

}  // namespace tbuf::bench
