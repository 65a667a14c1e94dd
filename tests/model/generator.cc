#include "tests/model/generator.h"

#include <algorithm>
#include <map>
#include <utility>

#include "tests/model/dice.h"
#include "tests/model/program_builder.h"

namespace tbuf::model {
namespace {

constexpr int action_count = 40;

class Generator {
 public:
  // A program keeps to a few devices, so that its steps meet often.
  explicit Generator(std::uint32_t seed) : dice_(seed) {
    constexpr std::array devices{slow_sim,      slow_sim,      slow_sim, slow_sim,
                                 fast_sim,      fast_sim,      cpu,      planted,
                                 shareable_cpu, shareable_cpu, planted};
    for (DeviceId& device : devices_) device = dice_.pick(devices);
  }

  Program generate() {
    for (int i = 0; i < 3; ++i) allocate(dice_.pick(devices_), any_size());
    for (int i = 0; i < action_count; ++i) act();
    for (const LiveBuffer& buffer : live_) builder_.add({Action::host_read, whole(buffer)});
    return builder_.finish();
  }

 private:
  struct LiveBuffer {
    std::size_t origin;
    Allocation home;
    std::size_t pitch;  ///< Many of its views have this pitch, so that their rows interleave.
    std::map<Route, std::size_t> starts;  ///< Its owner and imports, and the offset of each.
  };

  // ---- Buffers ----

  std::size_t any_size() { return dice_.between(200, dice_.one_in(4) ? 9000 : 700); }
  LiveBuffer& any_buffer() { return live_[dice_.below(live_.size())]; }

  static Operand whole(const LiveBuffer& buffer) {
    return Operand::whole(
        View::of_bytes(buffer.origin, buffer.home.size, buffer.starts.begin()->first));
  }

  MemoryKind any_kind(DeviceId device, bool is_stream_ordered) {
    if (is_cpu(device)) return MemoryKind::host;
    if (is_stream_ordered || dice_.one_in(8)) return MemoryKind::device;
    return is_sim(device) && dice_.one_in(4) ? MemoryKind::host : MemoryKind::shared;
  }

  void allocate(DeviceId device, std::size_t size) {
    const int stream = dice_.one_in(is_sim(device) ? 8 : 2) ? stream_on(device) : no_stream;
    const Allocation home{device, any_kind(device, stream != no_stream), size};
    const Operand all = builder_.allocate(home, stream);
    LiveBuffer& buffer = live_.emplace_back(
        LiveBuffer{all.view.origins[0], home, dice_.between(130, 170), {{Route::owner, 0}}});
    if (dice_.one_in(3)) share(buffer);
    if (stream == no_stream && home.kind != MemoryKind::device && dice_.one_in(2)) {
      return builder_.add({Action::raw_write, {}, all});
    }
    builder_.add({Action::fill, {}, all, stream != no_stream ? stream : maybe_stream(device)});
  }

  /// Imports the buffer once more, or drops its owner. A new buffer of the same size then tempts
  /// the pool to hand out memory that the imports still use.
  void share(LiveBuffer& buffer, bool may_drop = false) {
    if (buffer.home.device != shareable_cpu) return;
    const bool is_imported = buffer.starts.contains(Route::first_import);
    if (may_drop && is_imported && buffer.starts.contains(Route::owner) && dice_.one_in(2)) {
      builder_.add({Action::drop_owner, {}, whole(buffer)});
      buffer.starts.erase(Route::owner);
      return allocate(shareable_cpu, buffer.home.size);
    }
    if (buffer.starts.contains(Route::second_import)) return;
    const Route route = is_imported ? Route::second_import : Route::first_import;
    const std::size_t start = is_imported ? dice_.below(50) * 2 : 0;
    View part = View::of_bytes(buffer.origin + start, buffer.home.size - start);
    part.route = any_holder(buffer, start);
    const Operand exported = Operand::whole(part);
    part.route = route;
    builder_.add({Action::import_memory, exported, Operand::whole(part)});
    buffer.starts[route] = start;
  }

  void replace_a_buffer() {
    std::swap(any_buffer(), live_.back());
    const Allocation home = live_.back().home;
    builder_.add({Action::free, {}, whole(live_.back())});
    live_.pop_back();
    if (dice_.one_in(2)) return allocate(home.device, home.size);
    const DeviceId device = dice_.pick(devices_);
    allocate(device, any_size());
  }

  // ---- Streams ----

  int stream_on(DeviceId device) {
    for (;;) {
      const std::size_t stream = dice_.below(stream_devices.size());
      if (stream_devices[stream] == device) return static_cast<int>(stream);
    }
  }

  int any_stream(DeviceId near) {
    if (dice_.one_in(8)) return static_cast<int>(dice_.below(stream_devices.size()));
    return stream_on(dice_.one_in(2) ? near : dice_.pick(devices_));
  }

  int maybe_stream(DeviceId near) { return dice_.one_in(3) ? no_stream : any_stream(near); }

  // ---- Views ----

  /// A shape and an element size, with no place yet.
  View any_form() {
    constexpr std::array<std::size_t, 6> widths{4, 4, 8, 8, 8, 16};
    if (dice_.one_in(3)) return {{1, 1, dice_.between(1, dice_.one_in(4) ? 9000 : 100)}};
    const std::size_t batch = dice_.one_in(2) ? 1 : dice_.between(2, 3);
    const std::size_t rows = dice_.between(1, dice_.one_in(6) ? 20 : 4);
    const std::size_t columns = dice_.one_in(2) ? dice_.between(1, 9) : dice_.between(60, 72);
    return {{batch, rows, columns}, {}, dice_.pick(widths)};
  }

  View::Axes any_strides(const View& form, std::size_t pitch, bool lies_apart) {
    View::Axes inside_out{2, 1, 0};
    if (dice_.one_in(4)) std::swap(inside_out[0], inside_out[1]);
    if (!lies_apart && dice_.one_in(8)) std::swap(inside_out[dice_.below(2)], inside_out[2]);
    View::Axes strides{};
    std::size_t stride = form.shape[1] > 1 && dice_.one_in(8) ? dice_.between(2, 3) : 1;
    for (const std::size_t axis : inside_out) {
      strides[axis] = stride;
      if (form.shape[axis] == 1) continue;
      stride *= form.shape[axis];
      if (dice_.one_in(2)) {
        stride = (stride + pitch - 1) / pitch * pitch;
      } else if (dice_.one_in(2)) {
        stride += dice_.between(1, 5);
      }
    }
    if (lies_apart) strides[0] += strides[0] * form.bits % 8 / 4;  // Items begin on whole bytes.
    return strides;
  }

  Route any_holder(const LiveBuffer& buffer, std::size_t offset) {
    for (;;) {
      const auto holder = buffer.starts.find(static_cast<Route>(dice_.below(3)));
      if (holder != buffer.starts.end() && holder->second <= offset) return holder->first;
    }
  }

  /// Gives the view one more origin, unless it does not fit there or meets another of its items.
  bool place_item(View& view, std::size_t index, const LiveBuffer& buffer) {
    const std::size_t extent = view.extent();
    if (extent > buffer.home.size) return false;
    const std::size_t alignment = (view.bits + 7) / 8;
    const std::size_t offset = dice_.between(0, buffer.home.size - extent) / alignment * alignment;
    if (index == 0) {
      const bool has_address = is_cpu(buffer.home.device) || buffer.home.kind != MemoryKind::host;
      view.route = has_address && dice_.one_in(6) ? Route::address : any_holder(buffer, offset);
    }
    const auto holder =
        buffer.starts.find(view.route == Route::address ? Route::owner : view.route);
    if (holder == buffer.starts.end() || holder->second > offset) return false;
    const std::size_t origin = view.origins[index] = buffer.origin + offset;
    return std::none_of(view.origins.data(), &view.origins[index], [&](std::size_t other) {
      return other < origin + extent && origin < other + extent;
    });
  }

  std::optional<View> try_to_place(View view) {
    const LiveBuffer& first = any_buffer();
    view.origins.assign(dice_.one_in(2) ? view.shape[0] : 1, 0);
    view.strides = any_strides(view, first.pitch * 8 / view.bits, view.lies_apart());
    for (std::size_t i = 0; i < view.origins.size(); ++i) {
      const LiveBuffer& other = i == 0 ? first : any_buffer();
      const bool is_alike =
          other.home.device == first.home.device && other.home.kind == first.home.kind;
      if (!place_item(view, i, is_alike ? other : first)) return std::nullopt;
    }
    // The spare half byte of a dense tensor is the tensor's own, and has no set value.
    const bool has_spare_half = view.is_dense() && view.element_count() * view.bits % 8 != 0;
    const bool joins_spare_halves = view.lies_apart() && view.route != Route::address &&
                                    view.item_size() == 0 &&
                                    view.run_length() == view.shape[1] * view.shape[2];
    if (has_spare_half || joins_spare_halves) return std::nullopt;
    return view;
  }

  View any_view() {
    for (;;) {
      if (const auto view = try_to_place(any_form())) return *view;
    }
  }

  /// A source and a destination of one shape. They may overlap.
  std::pair<Operand, Operand> any_pair() {
    for (;;) {
      const View from = any_view();
      if (const auto to = try_to_place(from)) return {Operand::whole(from), Operand::whole(*to)};
    }
  }

  Operand any_part(const View& view, decltype(Operand::part) make = Operand::part) {
    if (dice_.one_in(2)) return make(view, 0, view.size());
    const std::size_t offset = dice_.below(view.size());
    return make(view, offset, dice_.between(1, view.size() - offset));
  }

  // ---- Steps ----

  DeviceId device_of(const Operand& operand) { return builder_.program().home(operand).device; }

  void access_raw(Action action) {
    const Operand part = any_part(any_view(), Operand::synced_part);
    if (builder_.program().home(part).kind == MemoryKind::device ||
        part.view.route == Route::address || part.view.bits < 8) {
      return;
    }
    if (action == Action::raw_write) return builder_.add({action, {}, part});
    // On sim, each read from a page that also holds stale bytes costs two signals.
    if (part.size <= 300) builder_.add({action, part});
  }

  void access_from_host() {
    const Operand part = any_part(any_view());
    if (dice_.one_in(5)) return builder_.add({Action::modify, part, part});
    const int stream = dice_.one_in(2) ? no_stream : any_stream(device_of(part));
    if (dice_.one_in(2)) return builder_.add({Action::host_read, part, {}, stream});
    builder_.add({Action::host_write, {}, part, stream});
  }

  Step any_fill_or_copy(bool is_queued) {
    auto [from, to] = any_pair();
    const int stream = is_queued ? any_stream(device_of(to)) : maybe_stream(device_of(to));
    if (dice_.one_in(3)) return {Action::fill, {}, std::move(to), stream};
    return {Action::copy, std::move(from), std::move(to), stream};
  }

  void run_a_job() {
    auto pair = any_pair();
    while (pair.first.view.bits != 8 || pair.first.claim.overlaps(pair.second.claim)) {
      pair = any_pair();
    }
    builder_.add({Action::run, pair.first, pair.second, maybe_stream(device_of(pair.first))});
  }

  /// The work that the callback queues often reads what the work before it wrote.
  void queue_from_a_callback() {
    const Step queued = any_fill_or_copy(true);
    const Operand written =
        !queued.from.empty() && dice_.one_in(2) ? queued.from : Operand::whole(any_view());
    const Step write{Action::host_write, {}, written, any_stream(device_of(written))};
    if (dice_.one_in(2)) return builder_.add_with_callback(write, queued);
    builder_.add(write);
    builder_.add_with_callback({.action = Action::on_complete, .stream = write.stream}, queued);
  }

  void act() {
    const std::size_t choice = dice_.below(32);
    if (choice < 12) return access_raw(choice < 6 ? Action::raw_write : Action::raw_read);
    if (choice < 17) return access_from_host();
    if (choice < 24) return builder_.add(any_fill_or_copy(false));
    if (choice < 27) return run_a_job();
    if (choice < 28) return queue_from_a_callback();
    if (choice < 31) return share(any_buffer(), true);
    replace_a_buffer();
  }

  Dice dice_;
  ProgramBuilder builder_{dice_};
  std::array<DeviceId, 3> devices_{};
  std::vector<LiveBuffer> live_;
};

}  // namespace

Program generate(std::uint32_t seed) { return Generator(seed).generate(); }

}  // namespace tbuf::model
