// Calls while other work is queued, beside the same calls when none is. Races are named
// "busy/CALL/DEVICE".
#include <tbuf/tbuf.h>

#include <array>

#include "benchmarks/backlog.h"
#include "benchmarks/race.h"

namespace tbuf::bench {
namespace {

/// Two buffers of 4 KiB that no queued work uses.
struct Bystanders {
  explicit Bystanders(const Device& device)
      : first(TensorBuffer::create({"first", {4096}, DType::uint8}, device)),
        second(TensorBuffer::create({"second", {4096}, DType::uint8}, device)) {
    first->fill(1);
  }

  std::unique_ptr<TensorBuffer> first;
  std::unique_ptr<TensorBuffer> second;
  std::array<std::uint8_t, 4096> host{};
};

/// `call` leaves a 1 in the last byte of the second buffer.
void add_unrelated(const std::string& name, const std::string& backend, void (*call)(Bystanders&)) {
  add_race("busy/" + name + "/" + backend, [=] {
    const Device device = prompt_device(backend);
    const auto buffers = std::make_shared<Bystanders>(device);
    buffers->second->fill(0);
    buffers->host.fill(1);
    Contender idle = repeating("idle", 200, [buffers, call](int) { call(*buffers); });
    Contender busy = idle;
    const auto backlog = std::make_shared<Backlog>(device, 10);
    busy.name = "busy";
    busy.before = [backlog] { backlog->pile_up(1000); };
    busy.after = [backlog] { backlog->drain(); };
    run_once(busy);
    require(buffers->second->read<std::uint8_t>()[4095] == 1, "the call has written");
    return std::vector{idle, busy};
  });
}

/// The two halves' rows alternate in memory, so neither lies before the other.
struct HalvedFrame {
  explicit HalvedFrame(const Device& device) : stream(device), gate(device) {
    const TensorDesc desc("frame", {1080, 1920, 3}, DType::uint8);
    const auto frame = TensorBuffer::create(desc, device, MemoryKind::device);
    frame->fill(0);
    left = frame->slice(1, 0, 960);
    right = frame->slice(1, 960, 1920);
    picture =
        TensorBuffer::create(right->get_tensor()->with_strides({}), device, MemoryKind::device);
    picture->fill(7);
  }

  std::unique_ptr<TensorBuffer> left;
  std::unique_ptr<TensorBuffer> right;
  std::unique_ptr<TensorBuffer> picture;
  Stream stream;
  Gate gate;
};

Contender copying_right_half(const std::shared_ptr<HalvedFrame>& frame, int queued) {
  Contender copying = repeating(
      queued == 0 ? "idle" : std::to_string(queued) + " queued", 4,
      [frame](int) { TensorBuffer::copy_tensor_buffer(frame->picture.get(), frame->right.get()); });
  copying.before = [frame, queued] {
    if (queued > 0) frame->gate.hold(frame->stream);
    for (int i = 0; i < queued; ++i) {
      TensorBuffer::copy_tensor_buffer(frame->picture.get(), frame->left.get(), {}, frame->stream);
    }
  };
  copying.after = [frame] {
    frame->gate.open();
    frame->stream.synchronize();
  };
  return copying;
}

}  // namespace

void add_busy_races() {
  for (const std::string backend : {"cpu", "sim"}) {
    add_unrelated("scope", backend,
                  [](Bystanders& on) { on.second->modify<std::uint8_t>()[4095] = 1; });
    add_unrelated("fill_bytes", backend, [](Bystanders& on) { on.second->fill_bytes(1); });
    add_unrelated("copy", backend, [](Bystanders& on) {
      TensorBuffer::copy_tensor_buffer(on.first.get(), on.second.get());
    });
    add_unrelated("copy_from_host", backend, [](Bystanders& on) {
      on.second->copy_from_host(0, on.host.data(), on.host.size(), 0);
    });
    add_race("busy/half_frame/" + backend, [backend] {
      const auto frame = std::make_shared<HalvedFrame>(prompt_device(backend));
      std::vector contenders{copying_right_half(frame, 0), copying_right_half(frame, 1),
                             copying_right_half(frame, 32)};
      run_once(contenders[1]);
      for (TensorBuffer* half : {frame->left.get(), frame->right.get()}) {
        require(half->slice(0, -1, 1080)->read<std::uint8_t>()[0] == 7, "both halves are copied");
      }
      return contenders;
    });
  }
}

}  // namespace tbuf::bench
