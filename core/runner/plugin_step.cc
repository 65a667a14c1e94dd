#include "core/runner/plugin_step.h"

#include <algorithm>
#include <bit>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include "core/base/text.h"
#include "core/copy/copy_router.h"
#include "core/device/open_devices.h"

namespace tbuf::detail {
namespace {

/// Every backend allocates so, which is why a staged copy suits any op.
constexpr std::uint64_t allocation_alignment = 256;

TensorDesc of_unknown_shape(const TensorDesc& desc) {
  return {desc.get_name(), {-1}, desc.get_dtype()};
}

/// A layout does not carry over to another rank.
TensorDesc reshaped(const TensorDesc& desc, std::vector<std::int64_t> shape) {
  const bool keeps_rank = shape.size() == desc.get_shape().size();
  return (keeps_rank ? desc : desc.with_layout("")).with_shape(std::move(shape));
}

}  // namespace

PluginStep::PluginStep(const PluginOp& op, std::int32_t tactic, const Tensors& tensors,
                       const DeviceRef& device)
    : context_{sizeof context_,       device->backend_name().c_str(),
               device->uri().c_str(), device->info().ordinal,
               device->info().native, device->space_of_allocations()},
      clone_(op.clone_for(context_)),
      reach_(OpReach::of(*clone_, device)),
      estimates_((clone_->creator().flags & TBUF_OP_ESTIMATES) != 0),
      required_count_(tensors.inputs.size()),
      output_count_(tensors.outputs.size()),
      workspace_desc_(concat("workspace of ", op.name), {0}, DType::uint8) {
  if (tactic != 0 && !clone_->call<&tbuf_op_creator::set_tactic>(tactic)) op.refuse_tactic(tactic);
  for (StepTensor* tensor : tensors.inputs) add_entry(*tensor, TBUF_SPAN_READ);
  for (StepTensor* tensor : tensors.outputs) add_entry(*tensor, TBUF_SPAN_WRITE);
  std::uint64_t strictest = 1;
  for (const CallEntry& entry : entries_) strictest = std::max(strictest, entry.alignment);
  for (StepTensor* tensor : tensors.optional_inputs) add_optional_entry(*tensor, strictest);
}

std::vector<std::string> PluginStep::providers() const {
  const char* names = nullptr;
  clone_->call<&tbuf_op_creator::get_providers>(&names);
  std::vector<std::string> all;
  if (names != nullptr && *names != '\0') boost::split(all, names, boost::is_any_of(","));
  return all;
}

void PluginStep::add_optional_entry(StepTensor& tensor, std::uint64_t alignment) {
  const Home home{reach_.device, reach_.kind()};
  tensor.prefer(home);
  entries_.push_back({tensor, TBUF_SPAN_READ, home,
                      tensor.home().device->connection() != home.device->connection(), alignment});
}

void PluginStep::add_entry(StepTensor& tensor, std::uint32_t intent) {
  const char* uri = nullptr;
  clone_->call<&tbuf_op_creator::place_argument>(entries_.size(), &uri);
  const Home home{uri != nullptr ? open_device(uri) : reach_.device, reach_.kind()};
  if (!home.device->shares_addresses_with(*reach_.device)) {
    fail(ErrorCode::invalid_argument, "op ", quote(clone_->creator().name),
         " wants an argument on ", home.device->uri(), ", which is not part of ",
         reach_.device->uri());
  }
  std::uint64_t alignment = 1;
  clone_->call<&tbuf_op_creator::argument_alignment>(entries_.size(), &alignment);
  if (!std::has_single_bit(alignment) || alignment > allocation_alignment) {
    fail(ErrorCode::invalid_argument, "op ", quote(clone_->creator().name), " wants ",
         quote(tensor.name()), " aligned to ", alignment,
         " bytes, which is not a power of two up to ", allocation_alignment);
  }
  tensor.prefer(home);
  entries_.push_back({tensor, intent, home,
                      tensor.home().device->connection() != home.device->connection(), alignment});
  add_to_block(entries_.size() - 1);
}

void PluginStep::add_to_block(std::size_t index) {
  tbuf_block wanted{sizeof wanted};
  clone_->call<&tbuf_op_creator::place_in_block>(index, &wanted);
  if (wanted.size == 0) return;
  CallEntry& entry = entries_[index];
  Block& block = blocks_[wanted.id];
  if (block.entries.empty()) {
    block.for_tensors =
        std::make_shared<ArgumentBlock>(wanted.size, Home{entry.home.device, MemoryKind::shared});
    block.for_staging = std::make_shared<ArgumentBlock>(wanted.size, entry.home);
  }
  if (wanted.size != block.for_staging->size() || wanted.offset % entry.alignment != 0) {
    fail(ErrorCode::invalid_argument, "op ", quote(clone_->creator().name), " wants ",
         quote(entry.tensor.name()), " at offset ", wanted.offset, " of ", wanted.size,
         " bytes, but block ", wanted.id, " has ", block.for_staging->size(),
         " bytes and the offset must be a multiple of ", entry.alignment);
  }
  block.entries.push_back(index);
  entry.staging_slot = {block.for_staging, wanted.offset};
  if (!entry.has_other_home) entry.tensor.prefer(BlockSlot{block.for_tensors, wanted.offset});
}

bool PluginStep::shapes_changed() const {
  std::size_t told = 0;
  for (const CallEntry& entry : entries_) {
    if (entry.intent != TBUF_SPAN_READ || entry.tensor.is_left_out()) continue;
    if (told == inputs_.size() || in_call_[told] != &entry ||
        entry.tensor.placement().desc.get_shape() != inputs_.descs()[told].get_shape()) {
      return true;
    }
    ++told;
  }
  return told != inputs_.size();
}

void PluginStep::announce_shapes() {
  is_announced_ = false;
  in_call_.clear();
  inputs_.clear();
  for (CallEntry& entry : entries_) {
    const StepTensor& tensor = entry.tensor;
    if (entry.intent != TBUF_SPAN_READ || tensor.is_left_out()) continue;
    const TensorDesc& given = tensor.placement().desc;
    if (given.is_dense() && given.get_name() == tensor.name()) {
      inputs_.add(given);
    } else {
      inputs_.add(given.with_strides({}).with_name(tensor.name()));
    }
    in_call_.push_back(&entry);
  }

  const std::vector<TensorDesc> outputs = clone_->describe_outputs(inputs_);
  if (outputs.size() != output_count_) {
    fail(ErrorCode::invalid_argument, "op ", quote(clone_->creator().name), " now gives ",
         outputs.size(), " outputs, after describing ", output_count_);
  }
  outputs_.clear();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs_.add(outputs[i].with_name(output(i).tensor.name()));
    output(i).desc.reset();
    in_call_.push_back(&output(i));
  }
  arguments_.clear();
  for (const CallEntry* entry : in_call_) arguments_.push_back(&entry->argument);

  const tbuf_signature signature{sizeof signature, inputs_.size(), inputs_.data(), outputs_.size(),
                                 outputs_.data()};
  std::uint64_t size = 0;
  clone_->call<&tbuf_op_creator::workspace_size>(&signature, &size);
  if (size != workspace_desc_.get_data_size()) {
    workspace_desc_ = workspace_desc_.with_shape(
        {static_cast<std::int64_t>(std::min<std::uint64_t>(size, INT64_MAX))});
  }
  clone_->call<&tbuf_op_creator::on_shape_change>(&signature);
  is_announced_ = true;
}

void PluginStep::CallEntry::describe(const TensorDesc& dense) {
  used = nullptr;
  objection.reset();
  accesses.clear();
  if (desc != dense) abi_tensor = to_abi(desc.emplace(dense));
  argument = {sizeof argument, &abi_tensor};
}

/// Finds where the tensor lies, and whether the op can use it there.
void PluginStep::find(CallEntry& entry) {
  const Placement& given = entry.intent == TBUF_SPAN_READ
                               ? entry.tensor.placement()
                               : entry.tensor.provide(*entry.desc, *running_);
  entry.used = &given;
  entry.objection = reach_.objection(given, entry.alignment);
  if (!entry.objection && entry.has_other_home && given.geometry().data_size > 0 &&
      given.memory().device()->connection() != entry.home.device->connection()) {
    entry.objection = Staging::two_homes;
  }
}

/// An estimate for which there is no memory is left for the op to prove.
void PluginStep::find_if_credible(CallEntry& entry) try {
  find(entry);
} catch (const Error& error) {
  const bool is_estimate = estimates_ && entry.intent == TBUF_SPAN_WRITE && !entry.staging_slot;
  if (!is_estimate || error.code() != ErrorCode::out_of_memory) throw;
  entry.describe(of_unknown_shape(*entry.desc));
}

/// Has the op work on a copy if it objects to the tensor, and fills that copy for an input.
void PluginStep::stage(CallEntry& entry) {
  if (!entry.objection) return;
  const Placement& given = *entry.used;
  if (entry.staging_slot) {
    running_->drain();  // The block may move.
    entry.used = &entry.in_staging_slot.emplace(entry.staging_slot.room_for(*entry.desc));
  } else {
    entry.used = &entry.tensor.room_to_stage(*entry.desc, entry.home, *running_);
  }
  if (entry.intent == TBUF_SPAN_READ) copy_staged(entry, given, *entry.used);
}

void PluginStep::copy_staged(CallEntry& entry, const Placement& from, const Placement& to) {
  entry.tensor.count_staged(entry.desc->get_data_size(), *entry.objection);
  reach_.device->count_staged(entry.desc->get_data_size());
  copy_tensor(from, to, *running_);
}

/// Returns an entry that the op would not find from the base addresses of the block's others.
const PluginStep::CallEntry* PluginStep::find_misplaced(const Block& block) const {
  std::vector<OpReach::Position> agreed;
  for (const std::size_t index : block.entries) {
    const CallEntry& entry = entries_[index];
    std::vector<OpReach::Position> starts =
        reach_.block_starts(*entry.used, entry.staging_slot.offset);
    if (starts.size() > agreed.size()) starts.swap(agreed);
    if (!std::equal(starts.begin(), starts.end(), agreed.begin())) return &entry;
  }
  return nullptr;
}

/// Describes an output as the op is to find it.
void PluginStep::expect(CallEntry& output, const TensorDesc& described) const {
  const StepTensor& tensor = output.tensor;
  if (!estimates_ || output.staging_slot) return output.describe(described);
  if (tensor.is_unread()) {
    output.describe(described);
    output.argument.flags = TBUF_ARGUMENT_UNREAD;
  } else if (const std::optional<FixedShape> shape = tensor.shape_of_buffer(described)) {
    const auto has_it = [&](const TensorDesc& desc) {
      return std::ranges::equal(desc.get_shape(), *shape);
    };
    output.describe(has_it(described) ? described
                    : output.desc && has_it(*output.desc)
                        ? *output.desc
                        : reshaped(described, {shape->begin(), shape->end()}));
  } else if (tensor.was_misdescribed()) {
    output.describe(of_unknown_shape(described));
  } else {
    output.describe(described);
  }
}

void PluginStep::place_all() {
  for (std::size_t i = 0; i < in_call_.size(); ++i) {
    CallEntry& entry = *in_call_[i];
    if (i < inputs_.size()) {
      entry.describe(inputs_.descs()[i]);
    } else {
      expect(entry, outputs_.descs()[i - inputs_.size()]);
    }
    if (entry.argument.flags == TBUF_ARGUMENT_UNREAD) continue;
    if (!entry.desc->is_dynamic()) {
      find_if_credible(entry);
    } else if (entry.staging_slot) {
      fail(ErrorCode::invalid_argument, "op ", quote(clone_->creator().name), " wants ",
           entry.desc->to_string(), " in a block, though its size depends on the data");
    }
  }
  // A block's tensors are staged together, or not at all.
  for (const auto& [id, block] : blocks_) {
    const auto objects = [&](std::size_t index) { return entries_[index].objection.has_value(); };
    if (std::ranges::none_of(block.entries, objects) && find_misplaced(block) == nullptr) continue;
    for (const std::size_t index : block.entries) {
      if (!objects(index)) entries_[index].objection = Staging::block;
    }
  }
  for (CallEntry* entry : in_call_) stage(*entry);
  for (const auto& [id, block] : blocks_) {
    if (!entries_[block.entries.front()].objection) continue;
    if (const CallEntry* entry = find_misplaced(block)) {
      fail(ErrorCode::unsupported, "op ", quote(clone_->creator().name), " needs ",
           quote(entry->tensor.name()), " in one contiguous block with other tensors, and ",
           reach_.device->uri(), " gave scattered memory");
    }
  }
}

void PluginStep::locate(CallEntry& entry) {
  const Placement& used = *entry.used;
  entry.locations.resize(used.pieces.size());
  for (std::size_t i = 0; i < used.pieces.size(); ++i) {
    const auto& [memory, offset] = used.pieces[i];
    if (reach_.mode == OpReach::Mode::host && memory->is_plain() && used.geometry().data_size > 0) {
      // There is no access to open or close.
      const Span first_byte{memory.get(), offset, 1, ""};
      entry.locations[i] = {reinterpret_cast<std::uintptr_t>(first_byte.host())};
    } else {
      entry.locations[i] =
          reach_.locate(OpReach::span_of(used, i, entry.intent), *running_, entry.accesses);
    }
  }
  entry.argument = {sizeof(tbuf_argument),
                    &entry.abi_tensor,
                    entry.locations.size(),
                    entry.locations.data(),
                    used.geometry().dense_item_size(),
                    used.geometry().data_size};
  if (const Geometry& layout = used.geometry(); !layout.dense && layout.data_size > 0) {
    entry.argument.strides = layout.strides.data();
    entry.argument.item_pitch = layout.bytes(layout.item_stride);
  }
}

/// Ends the op's access, and copies a staged output to where it belongs.
void PluginStep::finish(CallEntry& entry) {
  if (entry.argument.flags == TBUF_ARGUMENT_UNREAD) return;
  if (entry.used == nullptr) {
    fail(ErrorCode::device, "op ", quote(clone_->creator().name),
         " did not call allocate_output for ", quote(entry.tensor.name()));
  }
  for (HostAccess& access : entry.accesses) access.commit();
  entry.accesses.clear();
  if (entry.intent == TBUF_SPAN_WRITE && entry.objection) {
    copy_staged(entry, *entry.used, entry.tensor.placement());
  }
}

void PluginStep::allocate_output(std::size_t index, const std::int64_t* shape) {
  if (index >= outputs_.size() || output(index).used != nullptr) {
    fail(ErrorCode::invalid_argument, "there is no output ", index, " that still needs a shape");
  }
  const TensorDesc& described = outputs_.descs()[index];
  const std::vector<std::int64_t> sizes(shape, shape + described.get_shape().size());
  const auto suits = [](auto size, auto wanted) {
    return size >= 0 && (size == wanted || wanted < 0);
  };
  if (!std::ranges::equal(sizes, described.get_shape(), suits)) {
    fail(ErrorCode::invalid_argument, described.to_string(), " cannot take the shape ",
         bracketed(sizes));
  }
  place_output(output(index), described.with_shape(sizes));
}

void PluginStep::reshape_output(std::size_t index, std::uint32_t rank, const std::int64_t* shape) {
  if (!estimates_ || index >= output_count_ || output(index).staging_slot) {
    fail(ErrorCode::invalid_argument, "there is no output ", index, " whose shape is an estimate");
  }
  const TensorDesc& described = outputs_.descs()[index];
  const TensorDesc desc = reshaped(described, {shape, shape + rank});
  require_static(desc);
  if (!described.is_dynamic() && desc != described) output(index).tensor.note_misdescribed();
  place_output(output(index), desc);
}

/// Gives an output its memory while the op runs.
void PluginStep::place_output(CallEntry& output, const TensorDesc& desc) {
  const TensorDesc before = *output.desc;
  output.describe(desc);
  try {
    find(output);
    stage(output);
    locate(output);
  } catch (...) {
    output.describe(before);
    throw;
  }
}

void PluginStep::count_copy(std::size_t index, std::uint64_t bytes) {
  if (index >= output_count_ || bytes == 0) return;
  CallEntry& entry = output(index);
  entry.tensor.count_staged(bytes, entry.objection.value_or(Staging::op_copy));
  reach_.device->count_staged(bytes);
}

tbuf_call PluginStep::make_call() {
  static constexpr auto self = [](const tbuf_call* call) {
    return static_cast<PluginStep*>(call->runner);
  };
  const auto allocate = [](const tbuf_call* call, std::size_t index, const std::int64_t* shape,
                           tbuf_error* error) {
    return plugin::guard(error, [&] { self(call)->allocate_output(index, shape); });
  };
  const auto reshape = [](const tbuf_call* call, std::size_t index, std::uint32_t rank,
                          const std::int64_t* shape, tbuf_error* error) {
    return plugin::guard(error, [&] { self(call)->reshape_output(index, rank, shape); });
  };
  const auto count = [](const tbuf_call* call, std::size_t index, std::uint64_t bytes) {
    self(call)->count_copy(index, bytes);
  };
  const bool is_queued = reach_.is_queued && running_->stream;
  return {.struct_size = sizeof(tbuf_call),
          .input_count = inputs_.size(),
          .inputs = arguments_.data(),
          .output_count = outputs_.size(),
          .outputs = arguments_.data() + inputs_.size(),
          .workspace_size = workspace_desc_.get_data_size(),
          .stream = is_queued ? running_->stream->vendor_handle() : 0,
          .allocate_output = allocate,
          .runner = this,
          .reshape_output = reshape,
          .count_copy = count};
}

/// Hardware that failed may go on writing, and its op may hold the memory's handle for that reason.
void PluginStep::keep_from_pool() const {
  for (const CallEntry* entry : in_call_) {
    if (entry->used == nullptr) continue;
    for (const Piece& piece : entry->used->pieces) {
      piece.memory->note_export({.struct_size = sizeof(tbuf_handle), .type = TBUF_HANDLE_NATIVE});
    }
  }
}

void PluginStep::enqueue() {
  for (CallEntry* entry : in_call_) {
    if (entry->used != nullptr) locate(*entry);
  }
  tbuf_call call = make_call();
  if (call.workspace_size > 0) {
    const Placement& space =
        workspace_.hold(workspace_desc_, {reach_.device, reach_.kind()}, *running_);
    call.workspace =
        reach_.locate(space.piece_span(0).with(TBUF_SPAN_WRITE), *running_, workspace_access_);
  }
  try {
    clone_->call<&tbuf_op_creator::enqueue>(&call);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::device && reach_.mode == OpReach::Mode::native) keep_from_pool();
    throw;
  }
  workspace_access_.clear();
  for (CallEntry* entry : in_call_) finish(*entry);
}

void PluginStep::run(const ExecutionContext& context) {
  running_ = &context;
  if (!is_announced_ || shapes_changed()) {
    context.drain();  // The clone may replace what its earlier launches still use.
    announce_shapes();
  }
  place_all();
  if (!reach_.is_queued) context.drain();
  try {
    enqueue();
  } catch (...) {
    for (CallEntry* entry : in_call_) entry->accesses.clear();
    workspace_access_.clear();
    throw;
  }
}

}  // namespace tbuf::detail
