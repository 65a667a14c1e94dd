// One run of ONNX Runtime, on memory of one kind.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/onnxruntime/library.h"

namespace tbuf::onnxruntime {

/// Named values, as ONNX Runtime takes them.
struct ValueList {
  std::vector<const char*> names;
  std::vector<OrtValue*> values;

  void clear();
  void add(const std::string& name, OrtValue* value);
};

/// A loaded model, as one job sees it. Any number of these may use one OrtSession at once.
class Session {
 public:
  Session() = default;
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  virtual ~Session() = default;

  virtual const OrtMemoryInfo* memory() const = 0;
  /// If it succeeds, each output that was null holds a value in that memory, which is the caller's.
  virtual Owned<OrtStatus> run(const ValueList& inputs, ValueList& outputs) const = 0;
  /// Returns when complete.
  virtual void copy(std::uint64_t to, std::uint64_t from, std::size_t size) const = 0;
  /// Whether a run that failed with this message did so for a fault of the hardware.
  virtual bool blames_device(std::string_view message) const = 0;
};

class HostSession final : public Session {
 public:
  explicit HostSession(OrtSession* session);

  const OrtMemoryInfo* memory() const override { return memory_.get(); }
  Owned<OrtStatus> run(const ValueList& inputs, ValueList& outputs) const override;
  void copy(std::uint64_t to, std::uint64_t from, std::size_t size) const override;
  bool blames_device(std::string_view /*message*/) const override { return false; }

 private:
  OrtSession* session_;
  Owned<OrtMemoryInfo> memory_;
};

}  // namespace tbuf::onnxruntime
