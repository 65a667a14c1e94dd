// Runs copies and `preprocess` beside oneDNN and libyuv, between the marks that block_counter.cc
// heeds. Its one argument is a regular expression that picks works by their titles.
#include <libyuv.h>
#include <tbuf/tbuf.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <numbers>
#include <oneapi/dnnl/dnnl.hpp>
#include <regex>

#include "benchmarks/arm/marks.h"

namespace tbuf::bench {
namespace {

using Buffer = std::shared_ptr<TensorBuffer>;
using Run = std::function<void()>;

struct Peer {
  std::string name;
  Run run;
};

/// The contenders fill `result`, and their values may differ by `tolerance`.
struct Work {
  std::size_t bytes;
  Buffer result;
  float tolerance;
  Run ours;
  std::vector<Peer> peers{};
};

Buffer on_host(const TensorDesc& desc) { return TensorBuffer::create(desc, Device::open("cpu")); }

template <class T = std::uint8_t>
T* data_of(const Buffer& buffer) {
  return reinterpret_cast<T*>(buffer->data().first);
}

std::size_t size_of(const Buffer& buffer) { return buffer->get_tensor()->get_data_size(); }

/// Slow waves of pale colour, on which different filters give nearly the same picture.
Buffer waves(std::int64_t rows, std::int64_t row_size) {
  const Buffer buffer = on_host({"waves", {rows, row_size}, DType::uint8});
  std::vector<int> across(row_size);
  constexpr int period = 640;  // It divides the row of every format.
  for (int x = 0; x < row_size; ++x) {
    across[x] = static_cast<int>(128 + 15 * std::sin(2 * std::numbers::pi * x / period));
  }
  std::uint8_t* next = data_of(buffer);
  for (int y = 0; y < rows; ++y) {
    const int down = static_cast<int>(10 * std::sin(y / 70.0));
    for (const int level : across) *next++ = static_cast<std::uint8_t>(level + down);
  }
  return buffer;
}

// ---- Copies ----

constexpr int side = 640;
constexpr int pixels = side * side;

/// Whatever its channels, it has about the elements of an RGB picture of `side` by `side`.
TensorDesc image(DType dtype, const std::string& layout = "NHWC", int channels = 3) {
  const int height = 3 * side / channels;
  const TensorDesc desc = layout == "NHWC"
                              ? TensorDesc("image", {1, height, side, channels}, dtype)
                              : TensorDesc("image", {1, channels, height, side}, dtype);
  return desc.with_layout(layout);
}

/// Whole numbers below 101, of which no two neighbours are near each other.
Buffer noise(const TensorDesc& desc) {
  const Buffer levels = on_host(TensorDesc("levels", desc.get_shape(), DType::uint8));
  std::uint8_t* next = data_of(levels);
  for (std::size_t i = 0, size = size_of(levels); i < size; ++i) next[i] = i * 37 % 101;
  const Buffer values = on_host(levels->get_tensor()->with_dtype(desc.get_dtype()));
  TensorBuffer::copy_tensor_buffer(levels.get(), values.get());
  const Buffer described = on_host(desc);
  std::memcpy(data_of(described), data_of(values), size_of(values));
  return described;
}

float scale_of(const TensorDesc& desc) {
  return desc.get_quantization() ? desc.get_quantization().scales()[0] : 1;
}

const dnnl::engine& onednn_engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

const std::map<DType, dnnl::memory::data_type> onednn_types{
    {DType::uint8, dnnl::memory::data_type::u8},
    {DType::int8, dnnl::memory::data_type::s8},
    {DType::float16, dnnl::memory::data_type::f16},
    {DType::bfloat16, dnnl::memory::data_type::bf16},
    {DType::float32, dnnl::memory::data_type::f32}};

dnnl::memory onednn_image(const Buffer& buffer) {
  using Tag = dnnl::memory::format_tag;
  const TensorDesc& desc = *buffer->get_tensor();
  dnnl::memory::dims sizes;
  for (const char axis : std::string_view("NCHW")) {
    sizes.push_back(desc.get_shape()[desc.get_layout().find(axis)]);
  }
  const Tag tag = desc.get_layout() == "NHWC" ? Tag::nhwc : Tag::nchw;
  return {{sizes, onednn_types.at(desc.get_dtype()), tag}, onednn_engine(), data_of(buffer)};
}

/// It is empty if oneDNN has no such reorder.
Run onednn_reorder(const Buffer& from, const Buffer& to, float factor) {
  for (const Buffer& buffer : {from, to}) {
    if (!onednn_types.contains(buffer->get_tensor()->get_dtype())) return {};
  }
  std::unordered_map<int, dnnl::memory> arguments{{DNNL_ARG_FROM, onednn_image(from)},
                                                  {DNNL_ARG_TO, onednn_image(to)}};
  dnnl::primitive_attr attributes;
  if (factor != 1) {
    attributes.set_scales_mask(DNNL_ARG_FROM, 0);
    const dnnl::memory scale({{1}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::x},
                             onednn_engine());
    *static_cast<float*>(scale.get_data_handle()) = factor;
    arguments[DNNL_ARG_ATTR_SCALES | DNNL_ARG_FROM] = scale;
  }
  const dnnl::reorder::primitive_desc chosen(arguments[DNNL_ARG_FROM], arguments[DNNL_ARG_TO],
                                             attributes, /*allow_empty=*/true);
  if (!chosen) return {};
  return [reorder = dnnl::primitive(dnnl::reorder(chosen)), stream = dnnl::stream(onednn_engine()),
          arguments]() mutable {
    reorder.execute(stream, arguments);
    stream.wait();
  };
}

using LibyuvCopy = void (*)(std::uint8_t* from, std::uint8_t* to);

Work copy(const TensorDesc& from_desc, const TensorDesc& to_desc, LibyuvCopy libyuv = nullptr,
          const CopyOptions& options = {}) {
  const Buffer from = noise(from_desc);
  const Buffer to = on_host(to_desc);
  Work work{std::max(size_of(from), size_of(to)), to, 1.01F * scale_of(to_desc),
            [=] { TensorBuffer::copy_tensor_buffer(from.get(), to.get(), options); }};
  if (libyuv != nullptr) {
    work.peers.push_back({"libyuv", [=] { libyuv(data_of(from), data_of(to)); }});
  }
  const float stddev = options.stddev.empty() ? 1 : options.stddev[0];
  if (const Run reorder =
          onednn_reorder(from, to, scale_of(from_desc) / stddev / scale_of(to_desc));
      reorder && !options.reverse_channels) {
    work.peers.push_back({"oneDNN", reorder});
  }
  return work;
}

void libyuv_to_floats(std::uint8_t* from, std::uint8_t* to) {
  libyuv::ByteToFloat(from, reinterpret_cast<float*>(to), 1, 3 * pixels);
}

void libyuv_split(std::uint8_t* from, std::uint8_t* to) {
  libyuv::SplitRGBPlane(from, 3 * side, to, side, to + pixels, side, to + 2 * pixels, side, side,
                        side);
}

void libyuv_merge(std::uint8_t* from, std::uint8_t* to) {
  libyuv::MergeRGBPlane(from, side, from + pixels, side, from + 2 * pixels, side, to, 3 * side,
                        side, side);
}

void libyuv_swap(std::uint8_t* from, std::uint8_t* to) {
  libyuv::RAWToRGB24(from, 3 * side, to, 3 * side, side, side);
}

template <int rows>
void libyuv_transpose(std::uint8_t* from, std::uint8_t* to) {
  constexpr int columns = 3 * pixels / rows;
  libyuv::TransposePlane(from, columns, to, rows, columns, rows);
}

// ---- Frames ----

constexpr int width = 1920;
constexpr int height = 1080;
// These are near ImageNet's. A scale that only takes 128 from each level would need no table.
constexpr float mean = 114.5F;
constexpr float stddev = 57.6F;

/// Scales a whole 1080p frame into RGB. `spare` has room for any picture on the way.
using LibyuvResize = void (*)(const std::uint8_t* from, std::uint8_t* spare, std::uint8_t* to,
                              int to_width, int to_height);

void libyuv_nv12(const std::uint8_t* from, std::uint8_t* spare, std::uint8_t* to, int to_width,
                 int to_height) {
  std::uint8_t* uv = spare + to_width * to_height;
  libyuv::NV12Scale(from, width, from + width * height, width, width, height, spare, to_width, uv,
                    to_width, to_width, to_height, libyuv::kFilterBilinear);
  libyuv::NV12ToRAW(spare, to_width, uv, to_width, to, 3 * to_width, to_width, to_height);
}

void libyuv_yuyv(const std::uint8_t* from, std::uint8_t* spare, std::uint8_t* to, int to_width,
                 int to_height) {
  libyuv::YUY2ToNV12(from, 2 * width, spare, width, spare + width * height, width, width, height);
  libyuv_nv12(spare, spare + 2 * width * height, to, to_width, to_height);
}

void libyuv_bgra(const std::uint8_t* from, std::uint8_t* spare, std::uint8_t* to, int to_width,
                 int to_height) {
  libyuv::ARGBScale(from, 4 * width, width, height, spare, 4 * to_width, to_width, to_height,
                    libyuv::kFilterBilinear);
  libyuv::ARGBToRAW(spare, 4 * to_width, to, 3 * to_width, to_width, to_height);
}

TensorDesc input(int to_width, int to_height, DType dtype) {
  if (dtype == DType::float32) {
    return TensorDesc("input", {1, 3, to_height, to_width}, dtype).with_layout("NCHW");
  }
  const auto desc = TensorDesc("input", {1, to_height, to_width, 3}, dtype).with_layout("NHWC");
  return dtype == DType::int8 ? desc.with_quantization(Quantization::affine(0.021F)) : desc;
}

/// Any dtype but uint8 is normalised, which our converting copy does for libyuv.
Work resize(PixelFormat format, int to_width, int to_height, DType dtype, LibyuvResize libyuv,
            PreprocessOptions options = {}) {
  const bool normalises = dtype != DType::uint8;
  if (normalises) {
    options.mean = {mean};
    options.stddev = {stddev};
  }
  const Buffer picture = waves(height, 4 * width);
  const Frame frame = Frame::view(*picture, format, width, height);
  const Buffer to = on_host(input(to_width, to_height, dtype));
  Work work{std::size_t{3} * to_width * to_height, to, normalises ? 24 / stddev : 24,
            [=] { preprocess({frame}, *to, options); }};
  if (libyuv == nullptr) return work;
  const Buffer spare = on_host(*picture->get_tensor());
  const Buffer rgb = normalises ? on_host(input(to_width, to_height, DType::uint8)) : to;
  const Run theirs = [=, normalising = CopyOptions{options.mean, options.stddev}] {
    libyuv(data_of(picture), data_of(spare), data_of(rgb), to_width, to_height);
    if (normalises) TensorBuffer::copy_tensor_buffer(rgb.get(), to.get(), normalising);
  };
  work.peers.push_back({"libyuv", theirs});
  return work;
}

// ---- Counting ----

std::vector<float> values_of(const Buffer& buffer) {
  const Buffer floats = on_host(buffer->get_tensor()->with_dtype(DType::float32));
  TensorBuffer::copy_tensor_buffer(buffer.get(), floats.get());
  const float* first = data_of<float>(floats);
  return {first, first + size_of(floats) / sizeof(float)};
}

/// Counts the second run, since the first binds symbols and makes tables.
void count(const std::string& contender, const Run& run, const Buffer& result) {
  run();
  result->fill_bytes(0x7F);
  std::cout << "contender\t" << contender << std::endl;
  syscall(start_counting);
  run();
  syscall(stop_counting);
}

void count(const std::string& table, const std::string& title, const Work& work) {
  std::cout << "work\t" << table << '\t' << title << '\t' << work.bytes << std::endl;
  count("tensorbuf", work.ours, work.result);
  const std::vector<float> ours = values_of(work.result);
  for (const auto& [name, run] : work.peers) {
    count(name, run, work.result);
    const auto is_near = [&](float a, float b) { return std::abs(a - b) <= work.tolerance; };
    if (!std::ranges::equal(ours, values_of(work.result), is_near)) {
      throw std::runtime_error(name + " gives another result for " + title);
    }
  }
}

/// The report checks the counter against it.
Work loop_of_known_length() {
  constexpr std::size_t rounds = 100'000;
  return {2 * rounds, on_host({"nothing", {1}, DType::uint8}), 0, [] {
            std::size_t left = rounds;
            asm volatile("1: subs %0, %0, 1\n b.ne 1b" : "+r"(left) : : "cc");
          }};
}

template <class Count>
void list_copies(Count count) {
  using enum DType;
  const TensorDesc floats = image(float32);
  const TensorDesc planes = image(float32, "NCHW");
  const TensorDesc fixed = image(int8).with_quantization(Quantization::fix_point(-1));
  const TensorDesc affine = image(int8).with_quantization(Quantization::affine(0.9F));
  count("float32 to fix-point int8", [&] { return copy(floats, fixed); });
  count("float32 to affine int8", [&] { return copy(floats, affine); });
  count("float32 to uint8", [&] { return copy(floats, image(uint8)); });
  count("Affine int8 to float32", [&] { return copy(affine, floats); });
  count("uint8 to float32", [&] { return copy(image(uint8), floats, libyuv_to_floats); });
  count("uint8 to int8", [&] { return copy(image(uint8), image(int8)); });
  count("float32 to float16", [&] { return copy(floats, image(float16)); });
  count("float16 to float32", [&] { return copy(image(float16), floats); });
  count("float32 to bfloat16", [&] { return copy(floats, image(bfloat16)); });
  count("bfloat16 to float32", [&] { return copy(image(bfloat16), floats); });
  count("uint8 NHWC to scaled float32 NCHW",
        [&] { return copy(image(uint8), planes, nullptr, {.stddev = {2}}); });
  count("uint8 RGB to BGR",
        [&] { return copy(image(uint8), image(uint8), libyuv_swap, {.reverse_channels = true}); });
  const auto both_ways = [&](DType dtype, int channels, LibyuvCopy split, LibyuvCopy merge) {
    const TensorDesc last = image(dtype, "NHWC", channels);
    const TensorDesc first = image(dtype, "NCHW", channels);
    const std::string suffix = ", C=" + std::to_string(channels);
    count(to_string(dtype) + " NHWC to NCHW" + suffix, [&] { return copy(last, first, split); });
    count(to_string(dtype) + " NCHW to NHWC" + suffix, [&] { return copy(first, last, merge); });
  };
  both_ways(uint8, 3, libyuv_split, libyuv_merge);
  both_ways(uint8, 64, libyuv_transpose<3 * pixels / 64>, libyuv_transpose<64>);
  for (const DType dtype : {float16, float32}) {
    for (const int channels : {3, 64}) both_ways(dtype, channels, nullptr, nullptr);
  }
  count("int64 to int32", [&] { return copy(image(int64), image(int32)); });
  count("int32 to int64", [&] { return copy(image(int32), image(int64)); });
  count("float64 to float32", [&] { return copy(image(float64), floats); });
  count("int4 to int8", [&] { return copy(image(int4), image(int8)); });
}

template <class Count>
void list_frames(Count count) {
  using enum DType;
  using enum PixelFormat;
  for (const DType dtype : {uint8, int8, float32}) {
    const std::string suffix = ", " + to_string(dtype);
    count("NV12 to 640x360" + suffix, [&] { return resize(nv12, 640, 360, dtype, libyuv_nv12); });
    count("NV12 to 416x234" + suffix, [&] { return resize(nv12, 416, 234, dtype, libyuv_nv12); });
  }
  count("NV12 to 224x224, uint8", [] { return resize(nv12, 224, 224, uint8, libyuv_nv12); });
  count("YUYV to 416x234, uint8", [] { return resize(yuyv, 416, 234, uint8, libyuv_yuyv); });
  count("BGRA to 416x234, uint8", [] { return resize(bgra, 416, 234, uint8, libyuv_bgra); });
  count("RGB to 224x224, uint8, bicubic",
        [] { return resize(rgb, 224, 224, uint8, nullptr, {.filter = Filter::bicubic}); });
  count("RGB to 224x224, uint8, antialiased",
        [] { return resize(rgb, 224, 224, uint8, nullptr, {.antialias = true}); });
  count("RGB to 224x224, uint8, antialiased bicubic", [] {
    return resize(rgb, 224, 224, uint8, nullptr, {.filter = Filter::bicubic, .antialias = true});
  });
}

}  // namespace
}  // namespace tbuf::bench

int main(int argc, char** argv) try {
  const std::regex wanted(argc > 1 ? argv[1] : "");
  const auto counting = [&](const char* table) {
    return [&wanted, table](const std::string& title, auto make) {
      if (std::regex_search(title, wanted)) tbuf::bench::count(table, title, make());
    };
  };
  tbuf::bench::count("check", "A loop", tbuf::bench::loop_of_known_length());
  tbuf::bench::list_copies(counting("copies"));
  tbuf::bench::list_frames(counting("frames"));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
