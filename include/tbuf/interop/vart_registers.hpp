// Where a DPU finds its tensors, and when it can be given them in place.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vart/runner_ext.hpp>
#include <vector>
#include <xir/graph/subgraph.hpp>
#include <xir/tensor/tensor.hpp>

#include "tbuf/abi/op_adapter.h"

namespace tbuf::detail {

/// VART's DPU runner sets a register to a tensor's address less its `ddr_addr`, and the last tensor
/// of a `reg_id` wins (DpuRunnerDdr::fill_gen_reg). So each register's tensors need one block.
struct DpuRegisters {
  std::vector<tbuf_block> blocks;  ///< For each input, and then each output.
  vart::TensorBuffer::location_t location;
};

template <class Value, class Owner>
std::optional<Value> find_attribute(const Owner& owner, const std::string& key) {
  if (!owner.has_attr(key) || owner.get_attr(key).type() != typeid(Value)) return std::nullopt;
  return owner.template get_attr<Value>(key);
}

/// Returns nothing if the runner takes only host pointers. So it is for one that runs on the CPU or
/// from HBM, and for a model whose registers hold its intermediate tensors too.
inline std::optional<DpuRegisters> find_dpu_registers(vart::Runner& runner,
                                                      const xir::Subgraph& subgraph) {
  using location_t = vart::TensorBuffer::location_t;
  auto* const with_buffers = dynamic_cast<vart::RunnerExt*>(&runner);
  auto sizes = find_attribute<std::map<std::string, int>>(subgraph, "reg_id_to_size");
  auto kinds =
      find_attribute<std::map<std::string, std::string>>(subgraph, "reg_id_to_context_type_v2");
  if (with_buffers == nullptr || !sizes || !kinds || with_buffers->get_inputs().empty())
    return std::nullopt;
  const location_t own = with_buffers->get_inputs().front()->get_location();
  if (own == location_t::HOST_VIRT) return std::nullopt;

  // To the runner HOST_PHY is DEVICE_0 with a host pointer, and the op has none.
  DpuRegisters registers{{}, std::max(own, location_t::DEVICE_0)};
  std::vector<const xir::Tensor*> tensors = runner.get_input_tensors();
  const std::size_t input_count = tensors.size();
  for (const xir::Tensor* output : runner.get_output_tensors()) tensors.push_back(output);
  for (const xir::Tensor* tensor : tensors) {
    const int id = find_attribute<int>(*tensor, "reg_id").value_or(-1);
    const int offset = find_attribute<int>(*tensor, "ddr_addr").value_or(-1);
    const std::string name = "REG_" + std::to_string(id);
    const bool is_in_ddr = find_attribute<int>(*tensor, "location") == 1;
    if (!is_in_ddr || offset < 0 || (*kinds)[name] != "INTERFACE" || (*sizes)[name] <= 0)
      return std::nullopt;
    registers.blocks.push_back({sizeof(tbuf_block), static_cast<std::uint32_t>(id),
                                static_cast<std::uint64_t>((*sizes)[name]),
                                static_cast<std::uint64_t>(offset)});
  }
  // An input that has a register to itself can lie anywhere, so its own buffer stays dense.
  for (std::size_t i = 0; i < input_count; ++i) {
    tbuf_block& block = registers.blocks[i];
    if (std::ranges::count(registers.blocks, block.id, &tbuf_block::id) == 1) block.size = 0;
  }
  return registers;
}

/// The values of the field `addresses`.
enum class DpuAddresses {
  physical,
  host,
  sim,  ///< Pointers to the device's side of `sim` stand for physical addresses.
};

inline DpuAddresses read_dpu_addresses(const plugin::FieldReader& fields) {
  const std::string_view text = fields.has("addresses") ? fields.text("addresses") : "auto";
  if (text == "auto") return DpuAddresses::physical;
  if (text == "host") return DpuAddresses::host;
  if (text == "sim") return DpuAddresses::sim;
  plugin::fail(ErrorCode::invalid_argument, "field 'addresses' is \"", text,
               "\"; give auto, host or sim");
}

inline bool has_pcie_xrt_driver() { return std::filesystem::exists("/sys/bus/pci/drivers/xocl"); }

/// Whether a runner's device has such addresses, and a DPU would reach them.
inline bool can_give(DpuAddresses wanted, const tbuf_context& context) {
  if (wanted != DpuAddresses::physical) return std::string_view(context.backend) == "sim";
  // A DPU on a PCIe card reaches only its own bank, and VART does not say which card that is on.
  if (!TBUF_HAS(tbuf_context, &context, address_space) || has_pcie_xrt_driver()) return false;
  return context.address_space == TBUF_SPACE_XRT || context.address_space == TBUF_SPACE_PHYSICAL;
}

}  // namespace tbuf::detail
