// Streams and events.
#include <atomic>

#include "tests/doubles/cuda/state.h"

using namespace cuda_double;

CUresult cuStreamCreate(CUstream* phStream, unsigned Flags) {
  return call(__func__, [&](State& all) {
    require(Flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE,
            "any other stream is held up by the default stream, which the double does not model");
    *phStream = all.streams.add(Stream(&all.working()));
  });
}

CUresult cuStreamDestroy(CUstream hStream) {
  const auto destroy = [&](State& all) {
    const std::shared_ptr<Stream> stream = all.streams.remove(hStream);
    // Its work still runs. Nothing can wait for it by name, so an idle GPU gets on with it.
    if (stream->is_held_before(stream->queued())) {
      all.destroyed_streams.push_back(stream);
    } else {
      stream->run_until(stream->queued());
    }
    stream->held = false;
    check_alive(*stream->gpu);
  };
  return call(__func__, destroy, Effect::releases);
}

CUresult cuStreamGetCtx(CUstream hStream, CUcontext* pctx) {
  return call(__func__, [&](State& all) {
    const bool is_special =
        hStream == nullptr || hStream == CU_STREAM_LEGACY || hStream == CU_STREAM_PER_THREAD;
    *pctx = reinterpret_cast<CUcontext>(is_special ? &all.current() : all.streams.at(hStream)->gpu);
  });
}

CUresult cuStreamSynchronize(CUstream hStream) {
  return call(__func__, [&](State& all) {
    Stream& stream = *all.stream(hStream);
    stream.run_until(stream.queued());
    all.shrink_pools();
    all.working();
  });
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
  return call(__func__, [&](State& all) {
    all.working();
    require(Flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags are for stream capture");
    Stream& stream = *all.stream(hStream);
    const Event event = *all.events.at(hEvent);  // Recording it again changes nothing here.
    if (event.stream == nullptr || event.stream.get() == &stream) return;
    stream.queue_wait({.other = event.stream, .count = event.position});
  });
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags) {
  return call(__func__, [&](State& all) {
    Gpu& gpu = all.working();
    if (!all.machine.has_stream_waits) throw Refusal{CUDA_ERROR_NOT_SUPPORTED};
    require(flags <= CU_STREAM_WAIT_VALUE_AND, CUDA_ERROR_NOT_SUPPORTED,
            "NOR and FLUSH need attributes that this GPU lacks");
    const auto found = all.find(addr);
    require(
        addr % sizeof value == 0 && found != all.allocations.end() && reaches(gpu, found->second),
        CUDA_ERROR_INVALID_VALUE, Hex{addr}, " is not a device pointer to a word");
    const auto is_ready = [=, &all, &gpu] {
      if (gpu.lost != CUDA_SUCCESS) return true;
      if (all.find(addr) == all.allocations.end()) {
        all.report("a word was freed before its stream had waited for it");
        return true;
      }
      auto* const word = reinterpret_cast<cuuint32_t*>(bytes_in_turn(addr, sizeof value));
      const cuuint32_t now = std::atomic_ref(*word).load();
      if (flags == CU_STREAM_WAIT_VALUE_GEQ) return static_cast<std::int32_t>(now - value) >= 0;
      return flags == CU_STREAM_WAIT_VALUE_EQ ? now == value : (now & value) != 0;
    };
    all.stream(stream)->queue_wait({.is_word_ready = is_ready});
  });
}

CUresult cuEventCreate(CUevent* phEvent, unsigned Flags) {
  return call(__func__, [&](State& all) {
    require(Flags < CU_EVENT_INTERPROCESS, CUDA_ERROR_INVALID_VALUE, "unknown flags");
    *phEvent = all.events.add({&all.working()});
  });
}

CUresult cuEventDestroy(CUevent hEvent) {
  return call(
      __func__, [&](State& all) { check_alive(*all.events.remove(hEvent)->gpu); },
      Effect::releases);
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
  return call(__func__, [&](State& all) {
    Gpu& gpu = all.working();
    const std::shared_ptr<Stream>& stream = all.stream(hStream);
    Event& event = *all.events.at(hEvent);
    require(event.gpu == &gpu, CUDA_ERROR_INVALID_HANDLE, "the event is of another context");
    event = {&gpu, stream, stream->queued()};
  });
}

// An older driver lacks the symbol, which one library cannot do for only some of its machines.
extern "C" [[gnu::visibility("default")]] CUresult cuCtxRecordEvent(CUcontext hCtx,
                                                                    CUevent hEvent) {
  return call(__func__, [&](State& all) {
    if (!all.machine.records_contexts) throw Refusal{CUDA_ERROR_NOT_SUPPORTED};
    Gpu& gpu = all.gpu(hCtx);
    check_alive(gpu);
    Event& event = *all.events.at(hEvent);
    require(event.gpu == &gpu, CUDA_ERROR_INVALID_HANDLE, "the event is of another context");
    const auto joined = std::make_shared<Stream>(&gpu);
    for (const auto& [each, end] : all.stream_ends(gpu)) {
      if (each->finished < end) joined->queue_wait({.other = each, .count = end});
    }
    event = {&gpu, joined, joined->queued()};
  });
}

CUresult cuEventQuery(CUevent hEvent) {
  return call(__func__, [&](State& all) {
    constexpr int patience = 100;  // A loop that polls must end, and a passing look sees no change.
    Event& event = *all.events.at(hEvent);
    check_alive(*event.gpu);
    if (event.stream == nullptr || event.stream->finished >= event.position) return;
    if (event.polls == 0) event.queued_at_first_poll = event.stream->queued();
    if (++event.polls < patience || event.stream->is_held_before(event.position)) {
      throw Refusal{CUDA_ERROR_NOT_READY};
    }
    // A GPU does not stop at an event, so by now it has done all that it had when the polls began.
    const bool goes_on = !event.stream->is_held_before(event.queued_at_first_poll);
    event.stream->run_until(goes_on ? event.queued_at_first_poll : event.position);
    check_alive(*event.gpu);
  });
}

CUresult cuEventSynchronize(CUevent hEvent) {
  return call(__func__, [&](State& all) {
    const Event event = *all.events.at(hEvent);
    if (event.stream != nullptr) event.stream->run_until(event.position);
    all.shrink_pools();
    check_alive(*event.gpu);
  });
}
