// What sim's checks cost. An RGB frame is copied in, a job inverts it, and the host reads the
// result. Each step runs at memory's speed on cpu, so no real model would show a larger ratio.
#include <tbuf/abi/op_adapter.h>
#include <tbuf/tbuf.h>

#include <algorithm>
#include <cstring>

#include "benchmarks/race.h"

namespace tbuf::bench {
namespace {

struct Invert {
  static constexpr const char* name = "invert";
  static constexpr const char* version = "1";
  static constexpr std::uint32_t flags = TBUF_OP_STRIDED;

  explicit Invert(const plugin::FieldReader&) {}

  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) {
    outputs.add(*inputs[0]);
  }

  void enqueue(const plugin::Call& call) {
    using Block = std::uint8_t __attribute__((vector_size(16), aligned(1), may_alias));
    const auto& shape = call.input(0).tensor().shape;
    for (std::int64_t row = 0; row < shape[1]; ++row) {
      const auto* const from =
          call.input(0).item<const std::uint8_t>(0) + row * call.input(0).stride(1);
      auto* const to = call.output(0).item<std::uint8_t>(0) + row * call.output(0).stride(1);
      for (std::int64_t at = 0; at < shape[2]; at += sizeof(Block)) {
        *reinterpret_cast<Block*>(to + at) = ~*reinterpret_cast<const Block*>(from + at);
      }
    }
  }
};

/// What every way through a device needs.
struct FrameLoop {
  FrameLoop(const TensorDesc& frame, const char* uri)
      : desc(frame),
        device(Device::open(uri)),
        runner(Runner::create({.inputs = {desc}, .steps = {{Op(Invert::name), {"x"}, {"y"}}}},
                              device)) {}

  /// Each frame differs from the last, since sim finds stores by comparing.
  void next_picture() { std::ranges::fill(picture, picture[0] + 1); }

  void check() const {
    require(result.front() == 255 - picture[0] && result.back() == 255 - picture[0],
            "the frame is inverted");
  }

  const TensorDesc desc;
  const Device device;
  const Stream stream{device};
  const std::unique_ptr<Runner> runner;
  std::vector<std::uint8_t> picture = std::vector<std::uint8_t>(desc.get_data_size());
  std::vector<std::uint8_t> result = picture;
};

using OneFrame = std::function<void()>;

OneFrame through_shared_buffers(FrameLoop& loop, std::int64_t padding, bool is_queued) {
  const auto& shape = loop.desc.get_shape();
  const std::int64_t pitch = shape[2] + padding;
  const TensorDesc desc = loop.desc.with_strides({shape[1] * pitch, pitch, 1});
  const std::shared_ptr input = TensorBuffer::create(desc, loop.device);
  const std::shared_ptr output = TensorBuffer::create(desc, loop.device);
  return [&loop, input, output, is_queued] {
    const std::size_t size = loop.picture.size();
    if (is_queued) {
      input->copy_from_host(0, loop.picture.data(), size, 0, loop.stream);
      loop.runner->execute_async({input.get()}, {output.get()}, loop.stream);
      loop.stream.synchronize();
    } else {
      input->copy_from_host(0, loop.picture.data(), size, 0);
      loop.runner->run({input.get()}, {output.get()});
    }
    output->copy_to_host(0, loop.result.data(), size, 0);
  };
}

OneFrame through_a_manager(FrameLoop& loop) {
  return [&loop, manager = std::make_shared<BufferManager>(*loop.runner)] {
    std::memcpy(manager->get_host_buffer("x"), loop.picture.data(), loop.picture.size());
    manager->copy_input_to_device_async(loop.stream);
    loop.runner->execute_async(manager->get_inputs(), manager->get_outputs(), loop.stream);
    manager->copy_output_to_host_async(loop.stream);
    loop.stream.synchronize();
    std::memcpy(loop.result.data(), manager->get_host_buffer("y"), loop.result.size());
  };
}

void add_frame_race(const std::string& name, const TensorDesc& desc,
                    const std::function<OneFrame(FrameLoop&)>& way) {
  add_race(name, [desc, way] {
    std::vector<Contender> contenders;
    for (const char* uri : {"cpu", "sim"}) {
      const auto loop = std::make_shared<FrameLoop>(desc, uri);
      contenders.push_back({.name = uri,
                            .run = way(*loop),
                            .before = [loop] { loop->next_picture(); },
                            .after = [loop] { loop->check(); }});
    }
    return contenders;
  });
}

}  // namespace

void add_sanitizer_races() {
  register_op(plugin::op_creator<Invert>());
  for (const auto& [size, scale] : {std::pair{"/1080p", std::int64_t{1}}, {"/4K", 2}}) {
    const TensorDesc desc("x", {1, 1080 * scale, 1920 * scale * 3}, DType::uint8);
    const auto add = [&](const std::string& name, const std::function<OneFrame(FrameLoop&)>& way) {
      add_frame_race("sim/" + name + size, desc, way);
    };
    add("blocking", [](FrameLoop& loop) { return through_shared_buffers(loop, 0, false); });
    add("stream", [](FrameLoop& loop) { return through_shared_buffers(loop, 0, true); });
    add("pitched", [](FrameLoop& loop) { return through_shared_buffers(loop, 64, true); });
    add("manager", through_a_manager);
  }
}

}  // namespace tbuf::bench
