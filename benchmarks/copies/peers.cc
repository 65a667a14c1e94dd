#include "benchmarks/copies/peers.h"

#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <opencv2/dnn.hpp>

#include "tbuf/abi/failure.h"

// oneDNN takes its thread count from OpenMP, whose header is private to each compiler.
extern "C" void omp_set_num_threads(int count);

namespace tbuf::bench {
namespace {

cv::Mat opencv_image(const Image& image, DType dtype, void* data) {
  static const std::map<DType, int> depths{{DType::uint8, CV_8U},
                                           {DType::int8, CV_8S},
                                           {DType::float16, CV_16F},
#ifdef CV_16BF
                                           {DType::bfloat16, CV_16BF},
#endif
                                           {DType::float32, CV_32F}};
  cv::setNumThreads(1);
  if (!depths.contains(dtype)) return {};
  return {static_cast<int>(image.height), static_cast<int>(image.width),
          CV_MAKETYPE(depths.at(dtype), static_cast<int>(image.channels)), data};
}

dnnl::memory onednn_image(const Image& image, const TensorDesc& desc, const dnnl::engine& engine,
                          void* data) {
  using Type = dnnl::memory::data_type;
  using Tag = dnnl::memory::format_tag;
  static const std::map<DType, Type> types{{DType::uint8, Type::u8},
                                           {DType::int8, Type::s8},
                                           {DType::float16, Type::f16},
                                           {DType::bfloat16, Type::bf16},
                                           {DType::float32, Type::f32}};
  const dnnl::memory::desc layout({1, image.channels, image.height, image.width},
                                  types.at(desc.get_dtype()),
                                  desc.get_layout() == "NHWC" ? Tag::nhwc : Tag::nchw);
  return {layout, engine, data};
}

}  // namespace

Copy opencv_copy(const Work& work) {
  const cv::Mat from = opencv_image(work.image, work.from_desc().get_dtype(), work.from_data());
  if (work.from_desc().get_layout() == work.to_desc().get_layout()) {
    cv::Mat to = opencv_image(work.image, work.to_desc().get_dtype(), work.to_data());
    if (from.empty() || to.empty()) return {};
    return [from, to, factor = work.factor()]() mutable { from.convertTo(to, to.type(), factor); };
  }
  const std::vector<int> shape{1, from.channels(), from.rows, from.cols};
  const std::vector<float>& mean = work.options.mean;
  return [from, to = cv::Mat(shape, CV_32F, work.to_data()), factor = work.factor(),
          mean = cv::Scalar(mean[0], mean[1], mean[2])]() mutable {
    cv::dnn::blobFromImage(from, to, factor, {}, mean);
  };
}

Copy opencv_copy_by_planes(const Work& work) {
  return [&work, from = opencv_image(work.image, work.from_desc().get_dtype(), work.from_data()),
          planes = std::vector<cv::Mat>(), factor = work.factor()]() mutable {
    cv::split(from, planes);
    auto* next = static_cast<float*>(work.to_data());
    for (std::size_t channel = 0; channel < planes.size(); ++channel, next += from.total()) {
      cv::Mat to(from.size(), CV_32F, next);
      planes[channel].convertTo(to, CV_32F, factor, -work.options.mean[channel] * factor);
    }
  };
}

Copy opencv_transposition(const Work& work) {
  const auto [height, width, channels] = work.image;
  const bool to_planes = work.to_desc().get_layout() == "NCHW";
  const int rows = static_cast<int>(to_planes ? height * width : channels);
  const int columns = static_cast<int>(to_planes ? channels : height * width);
  const int bits = bit_width(work.from_desc().get_dtype());
  const int type = bits == 8 ? CV_8U : bits == 16 ? CV_16U : CV_32S;
  cv::setNumThreads(1);
  const cv::Mat from(rows, columns, type, work.from_data());
  cv::Mat to(columns, rows, type, work.to_data());
  if (channels > 4) return [from, to]() mutable { cv::transpose(from, to); };
  const cv::Mat pixels = (to_planes ? from : to).reshape(static_cast<int>(channels), 1);
  std::vector<cv::Mat> planes;
  planes.reserve(channels);
  for (int channel = 0; channel < channels; ++channel)
    planes.push_back((to_planes ? to : from).row(channel));
  if (to_planes) return [pixels, planes]() mutable { cv::split(pixels, planes.data()); };
  return [pixels = cv::Mat(pixels), planes]() mutable { cv::merge(planes, pixels); };
}

Copy onednn_copy(const Work& work) {
  omp_set_num_threads(1);
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const dnnl::memory from = onednn_image(work.image, work.from_desc(), engine, work.from_data());
  const dnnl::memory to = onednn_image(work.image, work.to_desc(), engine, work.to_data());
  dnnl::primitive_attr attributes;
  std::unordered_map<int, dnnl::memory> arguments{{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
#if DNNL_VERSION_MAJOR >= 3
  if (work.factor() != 1) {
    const dnnl::memory factor({{1}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::a},
                              engine);
    *static_cast<float*>(factor.get_data_handle()) = work.factor();
    attributes.set_scales_mask(DNNL_ARG_FROM, 0);
    arguments.emplace(DNNL_ARG_ATTR_SCALES | DNNL_ARG_FROM, factor);
  }
#else
  if (work.factor() != 1) attributes.set_output_scales(0, {work.factor()});
#endif
  const dnnl::reorder::primitive_desc chosen(from, to, attributes, /*allow_empty=*/true);
  if (!chosen) return {};
  return [reorder = dnnl::primitive(dnnl::reorder(chosen)), stream = dnnl::stream(engine),
          arguments]() mutable {
    reorder.execute(stream, arguments);
    stream.wait();
  };
}

std::string peer_versions() {
  return plugin::concat("oneDNN ", dnnl::version()->major, ".", dnnl::version()->minor,
                        " and OpenCV ", cv::getVersionMajor(), ".", cv::getVersionMinor());
}

}  // namespace tbuf::bench
