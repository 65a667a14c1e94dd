// The layer's kernel runs.
#include <bit>
#include <functional>
#include <utility>

#include "tests/doubles/xrt/design.h"
#include "tests/doubles/xrt/state.h"

namespace tbuf::xrt_layer {
namespace {

struct Runs {
  std::map<const void*, unsigned> cards;  ///< The card of each xrt::kernel_impl and run_impl.
  int next_failure = 0;
  std::function<void()> hung;
};

Runs& runs() {
  static Runs& instance = *new Runs;
  return instance;
}

/// The work of the command that XRT built, on the last compute unit that it allows.
std::function<void()> work_of(const ert_packet* packet, unsigned card) {
  const auto* first = reinterpret_cast<const std::uint32_t*>(packet);
  return [card, words = std::vector(first, first + 1 + packet->count)] {
    run_compute_unit(
        std::bit_width(words[1]) - 1, &words[2], layer().cards.at(card).is_zynq(),
        [&](auto address, auto size) { return card_bytes(card, address, size).data(); });
    ++layer().counters.kernel_runs;
  };
}

}  // namespace

void fail_next_run(int state) {
  const Lock lock(layer_mutex());
  runs().next_failure = state;
}

void finish_hung_run() {
  const Lock lock(layer_mutex());
  std::exchange(runs().hung, nullptr)();
}

}  // namespace tbuf::xrt_layer

namespace xrt {

using namespace tbuf::xrt_layer;

kernel::kernel(const device& device, const uuid& xclbin_id, const std::string& name,
               cu_access_mode mode) {
  const Lock lock(layer_mutex());
  call_real(
      "_ZN3xrt6kernelC1ERKNS_6deviceERKNS_4uuidERKNSt7__cxx1112basic_stringIcSt11char_"
      "traitsIcESaIcEEENS0_14cu_access_modeE",
      this, &device, &xclbin_id, &name, mode);
  runs().cards[handle.get()] = layer().index_of(device);
}

run::run(const kernel& krnl) {
  const Lock lock(layer_mutex());
  call_real("_ZN3xrt3runC1ERKNS_6kernelE", this, &krnl);
  runs().cards[handle.get()] = runs().cards.at(krnl.get_handle().get());
}

// XRT checks the object's bank, and would then write noop mode's one address.
void run::set_arg_at_index(int index, const bo& object) {
  const Lock lock(layer_mutex());
  call_real("_ZN3xrt3run16set_arg_at_indexEiRKNS_2boE", this, index, &object);
  set_arg(index, object.address());
  ++layer().counters.object_arguments;
}

// The work happens here and not in start(), so that a missing wait shows.
ert_cmd_state run::wait(const std::chrono::milliseconds& timeout) const {
  const Lock lock(layer_mutex());
  const auto result = call_real<ert_cmd_state>(
      "_ZNK3xrt3run4waitERKNSt6chrono8durationIlSt5ratioILl1ELl1000EEEE", this, &timeout);
  const std::function<void()> work = work_of(get_ert_packet(), runs().cards.at(handle.get()));
  if (const int failure = std::exchange(runs().next_failure, 0); failure != 0) {
    if (failure == ERT_CMD_STATE_TIMEOUT) runs().hung = work;
    return static_cast<ert_cmd_state>(failure);
  }
  try {
    work();
  } catch (const std::out_of_range&) {
    return ERT_CMD_STATE_ERROR;
  }
  return result;
}

// As cu_hls_abort, which marks the command and leaves the compute unit running.
ert_cmd_state run::abort() { return ERT_CMD_STATE_TIMEOUT; }

}  // namespace xrt
