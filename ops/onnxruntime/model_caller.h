#pragma once

#include "ops/onnxruntime/model.h"
#include "ops/onnxruntime/session.h"

namespace tbuf::onnxruntime {

/// Runs a model on a call's arguments, for one clone of the op.
///
/// ONNX Runtime writes an output straight into its argument if it is given that beforehand, and
/// fails if the shape turns out to be wrong. The model then runs again with outputs that ONNX
/// Runtime allocates, which are copied. An output whose shape was wrong goes that way until a job
/// has expected the right one.
class ModelCaller {
 public:
  /// The model must outlive it.
  explicit ModelCaller(const Model& model) : model_(model), outputs_(model.outputs().size()) {}

  void run(const plugin::Call& call, const Session& session);

 private:
  /// ONNX Runtime's view of an argument. It is kept for as long as jobs bring the same one.
  class View {
   public:
    OrtValue* of(const plugin::Argument& argument, const Port& port, const Session& session);

   private:
    Owned<OrtValue> value_;
    const Port* port_ = nullptr;
    std::uint64_t address_ = 0;
    std::vector<std::int64_t> shape_;
  };

  struct Output {
    View view;
    bool is_doubted = false;  // The last shape that was expected of it was wrong.
  };

  /// An output that ONNX Runtime is asked for.
  struct Fetch {
    std::size_t index;
    bool is_bound;  // It is given its argument.
    Owned<OrtValue> result{};
  };

  bool pass_input_through(const plugin::Call& call, std::size_t index, const Session& session);
  Owned<OrtStatus> fetch(const plugin::Call& call, const Session& session);
  void receive(const plugin::Call& call, const Fetch& fetched, const Session& session);
  [[noreturn]] void fail_in_place(const plugin::Call& call, Owned<OrtStatus> status,
                                  const Session& session);

  const Model& model_;
  std::vector<View> inputs_;
  std::vector<Output> outputs_;

  // These are the running job's, and keep their memory for the next.
  ValueList feeds_;
  ValueList fetched_;
  std::vector<Fetch> fetches_;
};

}  // namespace tbuf::onnxruntime
