#pragma once

#include "core/runner/executor.h"

namespace tbuf::detail {

/// A runner's inputs and outputs as callers see them: their descriptions and its own buffers.
/// The descriptions are immutable. For the rest, calls must not overlap.
class Ports {
 public:
  /// Borrows both.
  Ports(const Graph& graph, const Executor& executor);

  const std::vector<const TensorDesc*>& input_descs() const { return inputs_.descs; }
  const std::vector<const TensorDesc*>& output_descs() const { return outputs_.descs; }

  /// Checks the inputs first.
  std::vector<TensorDesc> describe_outputs(const std::vector<TensorDesc>& inputs) const;

  const std::vector<TensorBuffer*>& own_inputs();
  const std::vector<TensorBuffer*>& own_outputs();
  bool is_own_output(std::size_t index, const TensorBuffer* buffer) const {
    return buffer != nullptr && buffer == outputs_.ports[index].own.get();
  }

  /// Where an own output must go to hold this result, unless it does already.
  std::optional<Placement> room_for(std::size_t output, const TensorDesc& result) const;

  /// These two change own buffers, which no running job may be sizing.
  void set_input_shape(const std::string& name, const std::vector<std::int64_t>& shape);
  void move_output(std::size_t output, Placement room) {
    outputs_.ports[output].take(std::move(room));
  }

  /// Throws unless there is one of something for each input, or output.
  void check_count(bool of_inputs, std::size_t count) const;

 private:
  struct Port {
    TensorDesc declared;
    DeviceRef device;
    std::unique_ptr<TensorBuffer> own{};

    Placement placement_for(const TensorDesc& desc) const;
    void take(Placement placement);
  };

  struct Side {
    Side(const Graph& graph, const Executor& executor, const std::vector<std::size_t>& tensors);
    const std::vector<TensorBuffer*>& list_buffers();

    std::vector<Port> ports;
    std::vector<const TensorDesc*> descs;
    std::vector<TensorBuffer*> buffers;
  };

  const Graph& graph_;
  Side inputs_;
  Side outputs_;
};

}  // namespace tbuf::detail
