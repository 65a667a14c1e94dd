#include "core/runner/binding_group.h"

#include <algorithm>

#include "core/base/text.h"
#include "core/buffer/buffer_state.h"
#include "core/buffer/plain_bytes.h"

namespace tbuf::detail {
namespace {

constexpr std::size_t alignment = 256;
/// Past this size, a transfer of its own adds nothing that can be measured.
constexpr std::size_t largest_in_slab = 1 << 20;
/// The slab's room for dynamic bindings. One that outgrows it gets memory of its own.
constexpr std::size_t dynamic_room = 256 << 10;

std::size_t size_of(const TensorBuffer* bytes) {
  return bytes != nullptr ? bytes->get_tensor()->get_storage_size() : 0;
}

std::size_t slot_size(const TensorDesc& desc) {
  return (std::max<std::size_t>(desc.get_storage_size(), 1) + alignment - 1) / alignment *
         alignment;
}

void clear(const BufferPair& pair) {
  pair.host->fill_bytes(0);
  pair.device->fill_bytes(0);
}

BufferPair allocate(const std::string& name, std::size_t size, const Device& device) {
  const TensorDesc desc = bytes_desc(name, size);
  BufferPair pair{TensorBuffer::create(desc, device, MemoryKind::host),
                  TensorBuffer::create(desc, device, MemoryKind::device)};
  clear(pair);
  return pair;
}

void check_foreign(const Binding& binding, TensorBuffer& foreign, const Device& device) {
  const auto refuse = [&](const auto&... reason) {
    fail(ErrorCode::invalid_argument, "cannot bind ", foreign.to_string(), " as ",
         binding.desc.to_string(), ": ", reason...);
  };
  const TensorDesc& desc = *foreign.get_tensor();
  const AddressSpace space = device.address_space();
  const bool on_host = kind_of(foreign) == MemoryKind::host;
  if (space == AddressSpace::host ? !on_host : on_host || foreign.get_device() != device) {
    refuse("it is not memory that ", device.uri(), " addresses");
  }
  if (!foreign.is_contiguous() || !desc.is_dense()) refuse("its elements lie apart");
  if (desc.get_dtype() != binding.desc.get_dtype() && desc.get_dtype() != DType::uint8) {
    refuse("the dtypes differ");
  }
  // TensorRT's rule. It holds on sim too, so that the fault is found with no GPU.
  const bool needs_alignment = space == AddressSpace::cuda || space == AddressSpace::other;
  if (needs_alignment && size_of(&foreign) > 0 && foreign.data_phy().first % alignment != 0) {
    refuse("its address is not a multiple of ", alignment);
  }
}

}  // namespace

BufferPair BufferPair::view(const TensorDesc& desc, std::size_t offset) const {
  return {host->view(desc, offset), device->view(desc, offset)};
}

BindingGroup::BindingGroup(Role role, const std::vector<TensorDesc>& descs, const Device& device)
    : role_(role), device_(device) {
  std::size_t slab_size = std::ranges::any_of(descs, &TensorDesc::is_dynamic) ? dynamic_room : 0;
  for (const TensorDesc& desc : descs) {
    if (!desc.is_dynamic() && slot_size(desc) <= largest_in_slab) slab_size += slot_size(desc);
  }
  if (slab_size > 0) {
    slab_ = allocate(role == Role::inputs ? "inputs" : "outputs", slab_size, device);
  }
  for (const TensorDesc& desc : descs) {
    place(bindings_.emplace_back(Binding{desc}), slab_used_);
    device_tensors_.push_back(bindings_.back().tensors.device.get());
  }
  unsized_count_ = std::ranges::count_if(descs, &TensorDesc::is_dynamic);
}

BindingGroup::Change BindingGroup::prepare_descs(std::size_t first,
                                                 std::span<const TensorDesc> descs) const {
  Change change{slab_used_};
  for (std::size_t i = 0; i < descs.size(); ++i) {
    if (descs[i] == bindings_[first + i].desc) continue;
    Binding& binding = change.bindings.emplace_back(first + i, bindings_[first + i]).second;
    binding.desc = descs[i];
    place(binding, change.slab_used);
  }
  return change;
}

BindingGroup::Change BindingGroup::prepare_foreign(std::size_t index, TensorBuffer* foreign) const {
  Change change{slab_used_};
  Binding& binding = change.bindings.emplace_back(index, bindings_[index]).second;
  binding.foreign = nullptr;
  if (foreign != nullptr) {
    check_foreign(binding, *foreign, device_);
    if (role_ == Role::outputs && foreign->is_read_only()) {
      fail(ErrorCode::invalid_argument, "cannot bind read-only memory as the output ",
           quote(binding.name()));
    }
    binding.foreign = foreign->view(bytes_desc(binding.name(), size_of(foreign)));
  }
  place(binding, change.slab_used);
  if (binding.foreign || bindings_[index].foreign) watch(binding, false);
  return change;
}

void BindingGroup::apply(const Change& change) {
  slab_used_ = change.slab_used;
  for (const auto& [index, binding] : change.bindings) {
    if (bindings_[index].desc.is_dynamic()) --unsized_count_;
    if (binding.desc.is_dynamic()) ++unsized_count_;
    bindings_[index] = binding;
    device_tensors_[index] = binding.tensors.device.get();
    transfers_.reset();
  }
}

void BindingGroup::place(Binding& binding, std::size_t& slab_used) const {
  const TensorDesc& desc = binding.desc;
  if (desc.is_dynamic()) {
    binding.tensors = {};
    return;
  }
  if (binding.foreign && size_of(binding.foreign.get()) < desc.get_storage_size()) {
    fail(ErrorCode::invalid_argument, desc.to_string(), " takes ", desc.get_storage_size(),
         " bytes, but the memory bound to it has ", size_of(binding.foreign.get()));
  }
  const std::size_t size = slot_size(desc);
  const bool outgrows = size > size_of(binding.slot.host.get());
  if (outgrows) {
    binding.in_slab = size <= std::min(largest_in_slab, size_of(slab_.host.get()) - slab_used);
    binding.slot = binding.in_slab ? slab_.view(bytes_desc(binding.name(), size), slab_used)
                                   : allocate(binding.name(), size, device_);
    if (binding.in_slab) slab_used += size;
  }
  if (!binding.tensors.host || *binding.tensors.host->get_tensor() != desc) {
    binding.tensors.host = binding.slot.host->view(desc);
  }
  binding.tensors.device = binding.device_memory().view(desc);
  if (outgrows) watch(binding, true);
}

void BindingGroup::watch(Binding& binding, bool has_new_slot) const {
  if (!Internals::of(device_)->checks_order() || !binding.slot.host) return;
  const auto use_of = [](TensorBuffer& bytes) {
    const Placement& placement = BufferState::use(&bytes);
    return Use(placement.piece_span(0), placement.desc);
  };
  const Use host = use_of(*binding.slot.host);
  const Use device = use_of(binding.device_memory());
  if (role_ == Role::outputs) {
    binding.watch =
        BindingWatch::of_output(host, device, has_new_slot ? nullptr : binding.watch.get());
  } else {
    binding.watch = binding.foreign ? nullptr : BindingWatch::of_input(host, device);
  }
}

std::vector<BufferPair> BindingGroup::plan_transfers() const {
  std::vector<BufferPair> transfers;
  const auto rides_in_slab = [](const Binding& binding) {
    return binding.in_slab && !binding.foreign;
  };
  // The slab goes first: a foreign output then lands on top of what that left in its slot.
  if (std::ranges::any_of(bindings_, rides_in_slab)) {
    transfers.push_back(slab_.view(bytes_desc(slab_.host->get_tensor()->get_name(), slab_used_)));
  }
  for (const Binding& binding : bindings_) {
    const bool stays = binding.foreign && role_ == Role::inputs;
    if (binding.tensors.host && !rides_in_slab(binding) && !stays) {
      const TensorDesc bytes = bytes_desc(binding.name(), binding.desc.get_storage_size());
      transfers.push_back({binding.slot.host->view(bytes), binding.device_memory().view(bytes)});
    }
  }
  return transfers;
}

void BindingGroup::transfer(const std::optional<Stream>& stream) {
  if (!transfers_) transfers_ = plan_transfers();
  for (const auto& [host, device] : *transfers_) {
    if (role_ == Role::inputs) {
      TensorBuffer::copy_tensor_buffer(host.get(), device.get(), {}, stream);
    } else {
      TensorBuffer::copy_tensor_buffer(device.get(), host.get(), {}, stream);
    }
  }
  if (!Internals::of(device_)->checks_order()) return;
  for (const Binding& binding : bindings_) {
    if (binding.watch) binding.watch->note_upload();
  }
}

}  // namespace tbuf::detail
