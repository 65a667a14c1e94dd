// The op `xrt_kernel`: one kernel of an xclbin, run on the runner's card.
#include <xrt/xrt_kernel.h>

#include <map>
#include <memory>
#include <optional>

#include "backends/xrt/program.h"
#include "backends/xrt/runtime.h"
#include "ops/xrt_kernel/banks.h"
#include "ops/xrt_kernel/kernel.h"

namespace tbuf::xrt_kernel {
namespace {

using plugin::concat;
using plugin::fail;

/// One start of the kernel, checked and ready.
struct Launch {
  Units units;
  std::vector<Buffer> buffers;
  std::vector<std::vector<std::byte>> scalars;
};

const xrt::bo& object_at(const tbuf_location& location) {
  return *reinterpret_cast<const xrt::bo*>(location.native);
}

/// An xrt::bo that begins at the location, if XRT can make one. It has no sub-buffer of device-only
/// memory, and gives one of a sub-buffer the wrong address.
std::optional<xrt::bo> object_from(const tbuf_location& location) {
  const xrt::bo& whole = object_at(location);
  if (location.offset == 0) return whole;
  if (whole.get_flags() == xrt::bo::flags::device_only) return std::nullopt;
  try {
    xrt::bo part(whole, whole.size() - location.offset, location.offset);
    if (part.address() == location.address) return part;
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): an import may have no mapping.
  }
  return std::nullopt;
}

class KernelOp {
 public:
  static constexpr const char* name = "xrt_kernel";
  static constexpr const char* version = "1";
  static constexpr const char* backend = "xrt";

  explicit KernelOp(const plugin::FieldReader& fields)
      : kernel_(std::make_shared<const Kernel>(fields)) {}

  KernelOp(std::shared_ptr<const Kernel> kernel, const tbuf_context& context)
      : kernel_(std::move(kernel)),
        placements_(place_buffers(*kernel_, context.device_uri)),
        session_(std::make_shared<Session>(Session{
            {*reinterpret_cast<const xrt::device*>(context.native_device), kernel_->xclbin}})) {
    xrt_backend::watch_for_exit();
  }

  ~KernelOp() { xrt_backend::release(std::move(session_)); }

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    kernel_->describe_outputs(inputs, outputs);
  }

  std::unique_ptr<KernelOp> attach_to_context(const tbuf_context& context) const {
    return std::make_unique<KernelOp>(kernel_, context);
  }

  const char* place_argument(std::size_t index) const {
    return placements_.at(index).empty() ? nullptr : placements_[index].c_str();
  }

  void enqueue(const plugin::Call& call) {
    std::vector<plugin::Argument> arguments;
    arguments.reserve(call.input_count() + call.output_count());
    bool has_work = false;
    for (std::size_t i = 0; i < call.input_count(); ++i) arguments.push_back(call.input(i));
    for (std::size_t i = 0; i < call.output_count(); ++i) {
      arguments.push_back(call.output(i));
      has_work = has_work || plugin::element_count(call.output(i).tensor()) != 0;
    }
    if (!has_work) return;

    // Nothing starts until every item is known to be acceptable.
    std::vector<Launch> launches;
    const std::size_t count = kernel_->per_item ? arguments.back().batch() : 1;
    launches.reserve(count);
    for (std::size_t item = 0; item < count; ++item) {
      launches.push_back(prepare(arguments, item, count));
    }
    for (const Launch& launch : launches) run(launch);
  }

 private:
  struct Session {
    xrt_backend::Program program;
    std::map<std::string, xrt::run> runs;  ///< By the compute units that they may use.
  };

  Launch prepare(const std::vector<plugin::Argument>& arguments, std::size_t item,
                 std::size_t items) const {
    Launch launch;
    std::vector<Extent> extents;
    for (const plugin::Argument& argument : arguments) {
      Extent extent{argument.tensor(), argument.size()};
      const char* tensor_name = extent.tensor.name;
      if (kernel_->per_item && argument.batch() == items) {
        extent.tensor.shape[0] = 1;
        extent.bytes = argument.item_size();
      } else if (kernel_->per_item && argument.batch() != 1) {
        fail(ErrorCode::invalid_argument, "'", tensor_name, "' has ", argument.batch(),
             " batch items; with per_item, each tensor has the outputs' ", items,
             ", or 1 that serves them all");
      } else if (!argument.is_contiguous()) {
        fail(ErrorCode::unsupported, "the batch items of '", tensor_name,
             "' lie apart, and the kernel takes one address; set the field per_item to run it on "
             "each, or copy them into one buffer");
      }
      launch.buffers.push_back({tensor_name, argument.location(argument.batch() == 1 ? 0 : item)});
      extents.push_back(extent);
    }
    launch.units = select_units(*kernel_, launch.buffers);
    for (const Scalar& scalar : kernel_->scalars) launch.scalars.push_back(scalar.encode(extents));
    return launch;
  }

  xrt::run& run_on(const std::string& units) {
    xrt::run& run = session_->runs[units];
    try {
      if (!run) run = xrt::run(session_->program.open_kernel(units));
    } catch (...) {
      xrt_backend::rethrow(ErrorCode::unavailable, concat("XRT cannot open ", units),
                           "no other process may hold it exclusively, or load another xclbin");
    }
    return run;
  }

  static void keep_memory(const Launch& launch) {
    for (const Buffer& buffer : launch.buffers) {
      if (buffer.location.native == 0) continue;
      xrt_backend::keep_for_ever(object_at(buffer.location).get_handle());
    }
  }

  void run(const Launch& launch) {
    const std::string& units = launch.units.names;
    xrt::run& run = run_on(units);
    ert_cmd_state state = ERT_CMD_STATE_NEW;
    std::vector<xrt::bo> objects;  // They must outlive the run.
    bool may_be_running = false;
    try {
      for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
        const tbuf_location& location = launch.buffers[i].location;
        if (const auto object =
                launch.units.take_object[i] ? object_from(location) : std::nullopt) {
          run.set_arg(kernel_->buffer_indices[i], objects.emplace_back(*object));
        } else {
          run.set_arg(kernel_->buffer_indices[i], location.address);
        }
      }
      for (std::size_t i = 0; i < launch.scalars.size(); ++i) {
        const void* value = launch.scalars[i].data();
        run.set_arg(kernel_->scalars[i].index(), value, launch.scalars[i].size());
      }
      run.start();
      may_be_running = true;
      state = run.wait(kernel_->timeout);
      // The driver stops only a kernel that has a software reset, and reports a timeout whether it
      // did or not (cu_hls_abort). It reports an abort for a run that had not begun.
      may_be_running = state == ERT_CMD_STATE_TIMEOUT && run.abort() == ERT_CMD_STATE_TIMEOUT;
    } catch (...) {
      if (may_be_running) keep_memory(launch);
      xrt_backend::rethrow(ErrorCode::device, concat("XRT could not run ", units),
                           xrt_backend::driver_log_remedy);
    }
    if (may_be_running) keep_memory(launch);
    if (state == ERT_CMD_STATE_TIMEOUT) {
      fail(ErrorCode::device, units, " did not finish in ", kernel_->timeout.count(), " ms",
           may_be_running ? ", and may go on writing its buffers, whose memory is kept from now on"
                          : "",
           "; raise timeout_ms, or reset the card with `xrt-smi reset` if the kernel hangs");
    }
    if (state != ERT_CMD_STATE_COMPLETED) {
      fail(ErrorCode::device, units, " failed, in ert_cmd_state ", static_cast<int>(state),
           "; check its addresses and sizes: ", xrt_backend::driver_log_remedy);
    }
  }

  std::shared_ptr<const Kernel> kernel_;
  std::vector<std::string> placements_;
  std::shared_ptr<Session> session_;  ///< Null in the prototype.
};

}  // namespace
}  // namespace tbuf::xrt_kernel

TBUF_EXPORT_OPS(tbuf::xrt_kernel::KernelOp)
