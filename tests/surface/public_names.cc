// A program written for the first release, which uses each public name. It must always compile and
// run as it stands; exports_test.py checks that it leaves out nothing that libtbuf.so exports.
#include <tbuf/abi/backend_adapter.h>
#include <tbuf/abi/op_adapter.h>
#include <tbuf/tbuf.h>

#include <array>
#include <cstring>
#include <iostream>
#include <source_location>
#include <sstream>

namespace {

using namespace tbuf;
using Location = TensorBuffer::location_t;
using Sizes = std::vector<std::int64_t>;

void check(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds)
    throw std::logic_error("the check on line " + std::to_string(where.line()) + " failed");
}

template <class Call>
ErrorCode refusal(Call call) {
  try {
    call();
  } catch (const Error& error) {
    return error.code();
  }
  throw std::logic_error("nothing was refused");
}

/// The enumerators, in the order of their values.
template <class... Enumerators>
constexpr bool count_from(int next, Enumerators... all) {
  return ((static_cast<int>(all) == next++) && ...);
}

static_assert(count_from(1, DType::boolean, DType::int8, DType::uint8, DType::int16, DType::uint16,
                         DType::int32, DType::uint32, DType::int64, DType::uint64, DType::float16,
                         DType::bfloat16, DType::float32, DType::float64, DType::float8_e4m3fn,
                         DType::float8_e5m2, DType::int4, DType::uint4));
static_assert(count_from(1, ErrorCode::invalid_argument, ErrorCode::out_of_range,
                         ErrorCode::unavailable, ErrorCode::unsupported, ErrorCode::out_of_memory,
                         ErrorCode::io, ErrorCode::device, ErrorCode::hazard));
static_assert(count_from(0, Format::linear, Format::chw2, Format::chw4, Format::chw16,
                         Format::chw32, Format::hwc8, Format::hwc16));
static_assert(count_from(0, MemoryKind::host, MemoryKind::shared, MemoryKind::device));
static_assert(count_from(0, AddressSpace::none, AddressSpace::host, AddressSpace::physical,
                         AddressSpace::cuda, AddressSpace::xrt, AddressSpace::other));
static_assert(count_from(0, Location::HOST_VIRT, Location::HOST_PHY, Location::DEVICE_0,
                         Location::DEVICE_1, Location::DEVICE_2, Location::DEVICE_3,
                         Location::DEVICE_4, Location::DEVICE_5, Location::DEVICE_6,
                         Location::DEVICE_7));
static_assert(count_from(0, Quantization::Kind::none, Quantization::Kind::fix_point,
                         Quantization::Kind::affine));
static_assert(count_from(0, FileFormat::npy, FileFormat::safetensors, FileFormat::nv_tensor,
                         FileFormat::raw));
static_assert(count_from(3, MemoryHandle::Type::dma_buf, MemoryHandle::Type::memfd,
                         MemoryHandle::Type::native));
static_assert(dtype_of<FloatBits<DType::float16>>() == DType::float16 &&
              bit_width(DType::int4) == 4 && is_integer(DType::int8) &&
              is_floating_point(DType::bfloat16) && max_rank == 8);

const TensorDesc grid("grid", {2, 2}, DType::float32);

void descriptions() {
  check(parse_dtype(to_string(DType::int8)) == DType::int8);
  check(parse_format(to_string(Format::chw4)) == Format::chw4);
  const Quantization scales = Quantization::affine({1, 2}, {0, 3}, 1);
  check(scales && scales.kind() == Quantization::Kind::affine && scales.axis() == 1 &&
        scales.scales()[1] == 2 && scales.zero_points()[1] == 3 && !scales.to_string().empty());
  check(Quantization::fix_point(3).position() == 3 && Quantization::affine(1, 0) != Quantization());

  const TensorDesc desc = grid.with_name("q")
                              .with_shape({1, 2, 1, 1})
                              .with_dtype(DType::int8)
                              .with_layout("NCHW")
                              .with_quantization(scales)
                              .with_format(Format::chw4)
                              .with_attr("id", TensorDesc::Attr(7));
  check(desc.get_name() == "q" && desc.get_shape()[1] == 2 && desc.get_dtype() == DType::int8 &&
        desc.get_layout() == "NCHW" && desc.get_quantization() == scales &&
        desc.get_format() == Format::chw4 && desc != grid && !desc.to_string().empty());
  check(desc.has_attr("id") && desc.get_attr<int>("id") == 7 && !desc.is_dynamic());
  check(desc.get_element_num() == 2 && desc.get_data_size() == 4 && desc.get_storage_size() == 4);
  check(!grid.with_strides({4, 1}).is_dense() && grid.get_strides() == Sizes{2, 1});
}

struct Nothing {
  static constexpr const char* name = "nothing";
  static void list_devices(const plugin::DeviceList& list) { list.add("", "It has no memory"); }
  Nothing(const plugin::Uri& uri, tbuf_device_info& info) { info.ordinal = uri.ordinal(); }
  void allocate(const tbuf_allocation&, tbuf_memory&) { throw plugin::DeviceLost("it is gone"); }
  void release(const tbuf_memory&) {}
  void sync(const tbuf_span&, tbuf_direction) {}
  void read(const tbuf_span&, void*) {}
  void write(const tbuf_span&, const void*) {}
};

void devices_and_streams(const Device& sim) {
  register_backend(plugin::backend_table<Nothing>());
  check(refusal([] { TensorBuffer::create(grid, Device::open("nothing")); }) == ErrorCode::device);
  const DeviceInfo first = devices().at(0);
  check(first.available && first.reason.empty() && first.uri == first.backend &&
        !first.description.empty());
  check(sim.backend() == "sim" && Device::open(sim.uri()) == sim && Device::open() != sim &&
        !sim.description().empty() && sim.ordinal() == 0 && sim.native_handle() == 0 &&
        sim.address_space() == AddressSpace::other && sim.sync_granularity() == 64);
  sim.trim_pool(0);
  const DeviceStatistics used = sim.statistics();
  check(used.allocations + used.bytes_allocated + used.peak_bytes_allocated + used.transfers +
            used.bytes_to_device + used.bytes_to_host + used.bytes_staged + used.pool_hits +
            used.bytes_pooled ==
        0);

  const Stream stream(sim);
  const Event event = stream.record();
  stream.wait(event);
  stream.synchronize();
  event.synchronize();
  check(event.is_complete() && stream.device() == sim && stream.native_handle() == 0);
  check(refusal([&] { Stream::adopt(sim, 1); }) == ErrorCode::unsupported);
}

class Mine : public TensorBuffer {
 public:
  Mine() : TensorBuffer(grid, Location::HOST_VIRT, AddressSpace::physical) {}

 private:
  ItemAddress locate_item(std::size_t item) override {
    return {.host = &values_.at(2 * item), .device = 0};
  }

  std::array<float, 4> values_{1, 2, 3, 4};
};

void buffers(const Device& sim) {
  const Stream stream(sim);
  const auto shared = TensorBuffer::create(grid, sim, MemoryKind::shared);
  Mine mine;
  TensorBuffer::copy_tensor_buffer(
      &mine, shared.get(), CopyOptions{.mean = {1}, .stddev = {1}, .reverse_channels = false});
  shared->write<float>(0, 1)[0] = 5;
  Access<float> access = shared->modify<float>(1, TensorBuffer::npos);
  check(access.size() == 3 && !access.empty() && access.data() == access.begin() &&
        access.end()[-1] == 3);
  access = shared->modify<float>();
  access.commit();
  shared->sync_for_write();
  shared->sync_for_write(0, 4);
  shared->sync_for_read();
  shared->sync_for_read(0, 4);
  check(*shared->get_tensor() == grid && shared->get_device() == sim && shared->is_cached() &&
        shared->get_address_space() == AddressSpace::other && !shared->is_read_only() &&
        TensorBuffer::to_string(shared->get_location()) == "HOST_PHY" && !mine.to_string().empty());
  check(shared->data(Index{1, 1}).second == 4 && shared->data_phy() == shared->device_address());

  const std::uint64_t address = shared->data_phy().first;
  check(TensorBuffer::wrap_device(grid, address, sim, TensorBuffer::Release())->read<float>()[0] ==
        5);
  check(
      TensorBuffer::create_unowned_device_tensor_buffer(&grid, &address, 1, sim)->is_contiguous());
  const auto row = shared->item(1);
  check(TensorBuffer::from_items(std::array{row.get(), row.get()})
            ->view(*row->get_tensor(), 8)
            ->read<float>()[0] == 2);

  std::array<float, 4> host{};
  const auto queued = TensorBuffer::create(grid, stream);
  queued->fill_bytes(0, stream);
  queued->copy_from_host(0, std::array{9.0F}.data(), 4, 0);
  queued->copy_to_host(0, host.data(), 16, 0, stream);
  stream.synchronize();
  check(TensorBuffer::wrap_host(grid, std::as_const(host).data())->read<float>()[0] == 9);
  const auto wrapped = TensorBuffer::wrap_host(grid, host.data());
  const MemoryHandle handle = wrapped->export_memory(MemoryHandle::Type::host_pointer);
  check(TensorBuffer::import_memory(grid, {handle.type, handle.value, handle.offset},
                                    Device::open("cpu"))
            ->data() == wrapped->data());
}

void sharing() {
  const auto buffer = TensorBuffer::create(grid, Device::open("cpu"));
  try {
    check(from_dlpack(to_dlpack(*buffer), DLPackImport{.device = {}, .stream = {}})->data() ==
          buffer->data());
    check(from_dlpack(to_legacy_dlpack(*buffer))->data() == buffer->data());
  } catch (const Error& error) {
    check(error.code() == ErrorCode::unsupported);  // It was built without DLPack's header.
  }
}

void values_and_files(const Device& sim, const std::filesystem::path& folder) {
  std::array<float, 4> host{1, 2, 3, 4};
  const Device cpu = Device::open("cpu");
  Tensor tensor = Tensor::create({2, 2}, DType::float32, sim);
  tensor.create_({2, 2}, DType::float32, sim);
  tensor.memset(0);
  tensor.arange();
  tensor.copy_from_host(host.data());
  tensor.copy_from_device(Tensor::from_data(host.data(), {4}, DType::float32, sim).ptr());
  tensor.self_byte_check(4);
  check(tensor.shape() == Sizes{2, 2} && tensor.ndim() == 2 && tensor.size(-1) == 2 &&
        tensor.offset(1) == 2 && tensor.numel() == 4 && tensor.bytes() == 16 && !tensor.empty() &&
        tensor.dtype() == DType::float32 && tensor.device() == sim && !tensor.is_host());
  tensor = tensor.clone().to_half().to_dtype(DType::int8).to_float().to_host().to_device(sim);
  tensor.to_device_(sim);
  tensor.to_host_();
  check(tensor.ptr<float>()[3] == 4 &&
        Tensor(*tensor.buffer()).ptr() == Tensor(tensor.buffer()).ptr());
  std::ostringstream text;
  tensor.print(text, "t", 0, 10, 1);
  tensor.print("t");

  tensor.save(folder / "a.bin");
  save(folder / "a.npy", *Tensor::loadbinary(folder / "a.bin", {-1}, DType::float32, cpu).buffer());
  save({{folder / "a.safetensors", Tensor::load(folder / "a.npy", cpu).buffer().get()}});
  const LoadOptions options{
      .tensor = "a", .dtype = DType::float32, .shape = {}, .kind = MemoryKind::host};
  const TensorFile file(folder / "a.safetensors", options);
  check(file.describe(file.names().at(0)) == *file.load("a", cpu)->get_tensor());
  check(load(folder / "a.npy", sim)->read<float>()[3] == 4 &&
        file_format("a.npy") == FileFormat::npy);
  tensor.reference(host.data(), {4}, DType::float32, cpu);
  check(tensor.ptr() == Tensor::from_data_reference(host.data(), {4}, DType::float32, cpu).ptr());
  tensor.release();
  check(Tensor().empty() && Tensor({0}, DType::int8, cpu).empty());

  ByteBuffer owner(4, cpu);
  ByteBuffer other(host.data(), 16, cpu);
  check(other.is_borrowed() && other.view(grid)->read<float>()[0] == 1);
  other = owner;
  other.resize(8);
  owner = ByteBuffer(ByteBuffer(other));
  ByteBuffer moved(std::move(owner));
  check(moved.length() == 8 && moved.view()->data().second == 8 && moved.device() == cpu);
  moved.reset(host.data(), 4, cpu);
  check(moved.data() == host.data() && ByteBuffer().empty());
}

struct Same {
  static constexpr const char* name = "same";
  static constexpr const char* version = "1";
  explicit Same(const plugin::FieldReader& fields) { fields.allow_only({}); }
  void get_fields(const plugin::FieldWriter&) const {}
  void describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
    outputs.add(*inputs[0]);
  }
  void enqueue(const plugin::Call& call) const {
    const plugin::Argument from = call.input(0);
    for (std::size_t i = 0; i < from.batch(); ++i) {
      std::memcpy(call.output(0).item<void>(i), from.item<void>(i), from.item_size());
    }
  }
};

void runners(const Device& sim, const std::filesystem::path& folder) {
  const Fields fields = Fields::from_json(Fields().set("n", 2).set("s", "text").to_json());
  check(fields.has("n") && fields.value<int>("n") == fields.values<int>("n")[0] &&
        fields.text("s") == "text" && fields.names().size() == 2);
  register_op(plugin::op_creator<Same>());
  const Op op("same", Fields(), "1");
  check(op.name() == "same" && op.version() == "1" && op.interface_version() == 1 &&
        op.fields() == Fields() && op.describe_inputs().empty() &&
        op.describe_outputs({grid})[0] == grid);
  const Pipeline pipeline{
      .inputs = {grid.with_shape({-1, 2})},
      .steps = {Pipeline::Step{.op = op, .inputs = {"grid"}, .outputs = {"out"}, .tactic = 0}},
      .outputs = {"out"}};
  Pipeline::from_json(pipeline.to_json()).save(folder / "pipeline.json");
  const auto runner = Runner::create(Pipeline::load(folder / "pipeline.json"), sim);
  runner->set_input_shape(runner->get_input_tensors()[0]->get_name(), {2, 2});
  runner->get_inputs()[0]->fill_bytes(0);
  runner->run(runner->get_inputs(), runner->get_outputs());
  check(runner->get_device() == sim && runner->get_output_tensors()[0]->is_dynamic() &&
        !runner->describe_outputs({grid})[0].is_dynamic());

  BufferManager first(*runner);
  BufferManager buffers(std::move(first));
  buffers.set_shape("grid", {1, 2});
  buffers.set_binding("grid", nullptr);
  static_cast<float*>(buffers.get_host_buffer("grid"))[1] = 7;
  const Stream stream(sim);
  buffers.copy_input_to_device();
  buffers.copy_input_to_device_async(stream);
  const auto [job, status] =
      runner->execute_async(buffers.get_inputs(), buffers.get_outputs(), stream);
  buffers.copy_output_to_host_async(stream);
  check(status == 0 && runner->wait(job, -1) == 0);
  buffers.copy_output_to_host();
  check(buffers.get_host_tensor("out").read<float>()[1] == 7 && buffers.size("out") == 8 &&
        buffers.get_device_bindings()[1] == buffers.get_device_buffer("out") &&
        buffers.get_device_tensor("out").get_device() == sim);
  buffers.dump_buffer(std::cout, "out");
  BufferManager::print<float>(std::cout, buffers.get_host_buffer("out"), 8, 2);
  buffers = BufferManager({grid}, {}, sim);

  const RunnerStatistics all = runner->statistics();
  const RunnerStatistics::Tensor out = all.tensors.at(1);
  check(all.jobs == 2 && all.bytes_staged + out.bytes_staged + out.redundant_syncs == 0 &&
        out.name == "out" && out.remedy.empty());
}

}  // namespace

/// Its argument is a folder to write in.
int main(int argc, char** argv) {
  check(argc == 2);
  const Device sim = Device::open("sim");
  descriptions();
  devices_and_streams(sim);
  buffers(sim);
  sharing();
  values_and_files(sim, argv[1]);
  runners(sim, argv[1]);
}
