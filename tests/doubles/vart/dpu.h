// A stand-in for VART's DPU runner, which finds its data as DpuRunnerDdr does.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vart/runner_ext.hpp>
#include <vector>
#include <xir/graph/graph.hpp>

namespace tbuf::doubles {

/// A compiled model, whose registers 1 to 3 hold 256 bytes each and are of this context type.
struct DpuModel {
  explicit DpuModel(const std::string& context_type = "INTERFACE");

  std::unique_ptr<xir::Graph> graph;
  xir::Subgraph* subgraph;
};

/// Takes two batch items at a time, and copies each uint8 input to an output:
///
///   "left",  100 bytes at 0 in register 1    ->  "first",  at 96 in register 2
///   "right",  60 bytes at 128 in register 1  ->  "second", at 16 in register 2
///
/// Given physical addresses, it keeps one base for each register and item, and syncs nothing.
class Dpu : public vart::RunnerExt {
 public:
  /// Moves bytes between physical addresses.
  using Bus = std::function<void(std::uint64_t to, std::uint64_t from, std::uint64_t size)>;

  /// With a `right_register` of 3, each input has a register to itself.
  explicit Dpu(Bus bus, int right_register = 1);

  std::pair<std::uint32_t, int> execute_async(
      const std::vector<vart::TensorBuffer*>& inputs,
      const std::vector<vart::TensorBuffer*>& outputs) override;
  int wait(int /*job*/, int /*timeout*/) override { return 0; }

  std::vector<const xir::Tensor*> get_input_tensors() override;
  std::vector<const xir::Tensor*> get_output_tensors() override;
  std::vector<vart::TensorBuffer*> get_inputs() override;
  std::vector<vart::TensorBuffer*> get_outputs() override;

  /// The inputs of the jobs so far that came as host pointers, or as physical addresses.
  int host_items = 0;
  int physical_items = 0;

 private:
  Bus bus_;
  std::vector<std::unique_ptr<xir::Tensor>> tensors_;  ///< The inputs, and then the outputs.
  std::vector<std::unique_ptr<vart::TensorBuffer>> own_buffers_;
};

}  // namespace tbuf::doubles
