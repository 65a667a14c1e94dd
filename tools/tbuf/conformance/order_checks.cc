// The order of queued work, tested on streams that are held back.
#include <algorithm>
#include <array>

#include "tools/tbuf/conformance/hold.h"

namespace tbuf::conformance {
namespace {

constexpr std::size_t order_size = 4096;

enum class Side { device, host, ordinary_host };

/// A buffer of old bytes, and the new ones that a transfer from the other side will give it.
class Stale {
 public:
  Stale(const Subject& subject, Side side, std::uint32_t seed)
      : fresh(pattern(order_size, seed)),
        buffer(create(subject, side)),
        feeder_(create(subject, side == Side::device ? Side::host : Side::device)) {
    buffer->copy_from_host(0, pattern(order_size, ~seed).data(), order_size, 0);
    feeder_->copy_from_host(0, fresh.data(), order_size, 0);
  }

  void refresh(const Stream& stream) const { queue_copy(feeder_.get(), buffer.get(), stream); }

  const Bytes fresh;
  const Buffer buffer;

 private:
  static Buffer create(const Subject& subject, Side side) {
    if (side == Side::device) return subject.create(bytes_desc(order_size));
    return host_buffer(side == Side::host ? subject.device : Device::open("cpu"), order_size);
  }

  const Buffer feeder_;
};

/// One kind of call to the backend, as a copy that leads to it.
struct Transfer {
  const char* name;
  Side from;
  Side to;
  TensorDesc from_desc = bytes_desc(order_size - 96);
  TensorDesc to_desc = from_desc;
};

/// The library stands in for a missing slot by blocking, so those are left out.
std::vector<Transfer> transfers_of(const tbuf_backend& table) {
  using enum Side;
  const auto rows = TensorDesc("rows", {1, 8, 256}, DType::uint8).with_strides({4096, 512, 1});
  std::vector<Transfer> all{{"write", host, device},
                            {"write from ordinary memory", ordinary_host, device},
                            {"read", device, host}};
  if (table.copy != nullptr) all.push_back({"copy", device, device});
  if (table.write_region != nullptr) all.push_back({"write_region", host, device, rows});
  if (table.read_region != nullptr) all.push_back({"read_region", device, host, rows});
  if (table.copy_region != nullptr) all.push_back({"copy_region", device, device, rows});
  if (table.convert != nullptr) {
    all.push_back(
        {"convert", device, device, bytes_desc(512), bytes_desc(512).with_dtype(DType::float32)});
  }
  return all;
}

void transfers_wait_their_turn(const Subject& subject) {
  for (const Transfer& transfer : transfers_of(subject.device.backend_table())) {
    repeat_until_held([&](int effort) {
      const Stale from(subject, transfer.from, 1);
      const Stale to(subject, transfer.to, 2);
      const Stream stream(subject.device);
      Hold hold(stream, effort);
      from.refresh(stream);
      to.refresh(stream);
      queue_copy(from.buffer->view(transfer.from_desc).get(),
                 to.buffer->view(transfer.to_desc).get(), stream);
      const bool stood = hold.release();
      stream.synchronize();

      Bytes expected = to.fresh;
      TensorBuffer::copy_tensor_buffer(
          TensorBuffer::wrap_host(transfer.from_desc, from.fresh.data()).get(),
          TensorBuffer::wrap_host(transfer.to_desc, expected.data()).get());
      require_equal(device_read(*to.buffer), expected,
                    concat("a queued ", transfer.name, " behind work on its source and target"));
      return stood;
    });
  }
}

void fills_wait_their_turn(const Subject& subject) {
  repeat_until_held([&](int effort) {
    const Stale to(subject, Side::device, 1);
    const Stream stream(subject.device);
    Hold hold(stream, effort);
    to.refresh(stream);
    to.buffer->fill_bytes(7, stream);
    const bool stood = hold.release();
    stream.synchronize();
    require_equal(device_read(*to.buffer), Bytes(order_size, 7), "a queued fill behind a write");
    return stood || subject.device.backend_table().fill == nullptr;
  });
}

/// A held stream of one device downloads, and a stream of the other uploads that after its event.
void pass_on(const Subject& producer, const Subject& consumer) {
  repeat_until_held([&](int effort) {
    const Stale between(producer, Side::host, 1);
    const Specimen result(consumer, order_size, 2);
    const Witness witness(consumer.device);
    const Stream first(producer.device);
    const Stream second(consumer.device);
    Hold hold(first, effort);
    between.refresh(first);
    second.wait(first.record());
    queue_copy(between.buffer.get(), result.get(), second);
    witness.let_free_streams_run();
    const bool stood = hold.release();
    second.synchronize();
    require_equal(device_read(*result), between.fresh,
                  concat("a write on ", consumer.device.uri(), " that waited for a held stream of ",
                         producer.device.uri()));
    return stood;
  });
}

void event_holds_a_stream(const Subject& subject) { pass_on(subject, subject); }

void event_holds_another_device(const Subject& subject) {
  pass_on(subject, subject.on_peer());
  pass_on(subject.on_peer(), subject);
}

void copies_between_devices(const Subject& subject) {
  for (const auto& [source, target] :
       {std::pair(subject, subject.on_peer()), std::pair(subject.on_peer(), subject)}) {
    Specimen from(source, specimen_size, 1);
    Specimen to(target);
    for (const std::optional<Stream>& stream :
         std::array<std::optional<Stream>, 3>{{{}, Stream(source.device), Stream(target.device)}}) {
      constexpr Extent part{1001, 7001};
      device_write(*from, part.offset, from.expect_new(part));
      TensorBuffer::copy_tensor_buffer(from.view(part).get(), to.view(part).get(), {}, stream);
      finish(stream);
      to.expect(part.offset, from.expected(part));
      to.verify(concat("a copy from ", source.device.uri(), " to ", target.device.uri()));
    }
  }
}

void hold_waits_for_the_host(const Subject& subject) {
  if (subject.device.backend_table().hold_stream == nullptr) {
    throw Skip{"the backend has no holds", true};
  }
  repeat_until_held([&](int effort) {
    const Bytes fresh = pattern(order_size, 1);
    const Buffer from = host_buffer(subject.device, order_size);
    from->fill_bytes(0);
    auto* const pointer = reinterpret_cast<std::uint8_t*>(from->data().first);
    const Specimen to(subject, order_size);
    const Witness witness(subject.device);
    const Stream stream(subject.device);
    Hold hold(stream, effort, [&] { std::ranges::copy(fresh, pointer); });
    queue_copy(from.get(), to.get(), stream);
    witness.let_free_streams_run();
    const bool stood = hold.release();
    stream.synchronize();
    require_equal(device_read(*to), fresh, "a write that was held until the host had filled it");
    return stood;
  });
}

/// Returns the same bytes as another buffer, of whose use the first one's owner knows nothing.
Buffer alias_of(TensorBuffer& buffer) {
  const Device device = buffer.get_device();
  try {
    if (device.address_space() == AddressSpace::none) {
      return TensorBuffer::import_memory(*buffer.get_tensor(),
                                         buffer.export_memory(MemoryHandle::Type::native), device);
    }
    const auto [address, contiguous] = buffer.device_address();
    return TensorBuffer::wrap_device(bytes_desc(contiguous), address, device);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported && error.code() != ErrorCode::unavailable) throw;
    throw Skip{error.what(), true};
  }
}

// The write through the alias stands for a kernel that the program launches by itself.
void release_waits_for_its_stream(const Subject& subject) {
  if (!has_streams(subject.device)) throw Skip{"the backend has no streams of its own", true};
  repeat_until_held([&](int effort) {
    const Buffer late = host_buffer(subject.device, order_size);
    const Buffer wanted = host_buffer(subject.device, order_size);
    late->fill_bytes(0xEE);
    wanted->fill_bytes(0x11);
    const Stream stream(subject.device);
    const Stream other(subject.device);
    Buffer scratch = TensorBuffer::create(bytes_desc(order_size), stream);
    stream.synchronize();
    const Buffer alias = alias_of(*scratch);

    Hold hold(stream, effort);
    queue_copy(late->view(*alias->get_tensor()).get(), alias.get(), stream);
    scratch.reset();
    subject.device.trim_pool();
    std::array<Buffer, 4> newcomers;
    for (Buffer& newcomer : newcomers) {
      newcomer = subject.create(bytes_desc(order_size));
      queue_copy(wanted.get(), newcomer.get(), other);
    }
    other.synchronize();
    const bool stood = hold.release();
    stream.synchronize();
    for (const Buffer& newcomer : newcomers) {
      require_equal(device_read(*newcomer), Bytes(order_size, 0x11),
                    "memory that was allocated while a held stream still used what it had freed");
    }
    return stood;
  });
}

void imports_of_a_handle_are_one(const Subject& subject) {
  if (subject.device.address_space() != AddressSpace::none) {
    throw Skip{"the device's memory has addresses", true};
  }
  const Stale original(subject, Side::device, 1);
  const Buffer first = alias_of(*original.buffer);
  const Buffer second = alias_of(*original.buffer);
  const Stream stream(subject.device);
  // The read blocks, so a hold cannot be seen to stand, and is simply a long one.
  const Hold hold(stream, Hold::most_effort / 2);
  original.refresh(stream);
  Bytes seen(order_size);
  first->copy_to_host(0, seen.data(), order_size, 0);
  require_equal(seen, original.fresh, "an import, read behind a queued write to its source");

  constexpr Extent moved{0, order_size - 64};
  TensorBuffer::copy_tensor_buffer(first->view(bytes_desc(moved.size)).get(),
                                   second->view(bytes_desc(moved.size), 64).get());
  std::ranges::copy(slice(original.fresh, 0, moved.size), seen.begin() + 64);
  require_equal(device_read(*original.buffer), seen, "a copy between two imports that overlap");
}

}  // namespace

std::vector<Check> order_checks() {
  const std::vector kinds{MemoryKind::shared, MemoryKind::device};
  return {
      {"transfers wait their turn", kinds, transfers_wait_their_turn},
      {"fills wait their turn", kinds, fills_wait_their_turn},
      {"an event holds a stream back", kinds, event_holds_a_stream},
      {"an event holds another device back", {MemoryKind::device}, event_holds_another_device},
      {"copies between two devices", kinds, copies_between_devices},
      {"a hold waits for the host", {MemoryKind::device}, hold_waits_for_the_host},
      {"a release waits for its stream", {MemoryKind::device}, release_waits_for_its_stream},
      {"two uses of a handle are one memory", kinds, imports_of_a_handle_are_one},
  };
}

}  // namespace tbuf::conformance
