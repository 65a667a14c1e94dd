#include "benchmarks/peers.h"

#include <map>
#include <oneapi/dnnl/dnnl.hpp>
#include <opencv2/dnn.hpp>
#include <vart/tensor_buffer.hpp>
#include <xir/tensor/tensor.hpp>

// oneDNN takes its thread count from OpenMP, whose header is private to each compiler.
extern "C" void omp_set_num_threads(int count);

namespace tbuf::bench {
namespace {

cv::Mat opencv_image(const Image& image, DType dtype, void* data) {
  static const std::map<DType, int> depths{{DType::uint8, CV_8U},
                                           {DType::int8, CV_8S},
                                           {DType::float16, CV_16F},
                                           {DType::float32, CV_32F}};
  cv::setNumThreads(1);
  return {static_cast<int>(image.height), static_cast<int>(image.width),
          CV_MAKETYPE(depths.at(dtype), static_cast<int>(image.channels)), data};
}

dnnl::memory onednn_image(const Image& image, const TensorDesc& desc, const dnnl::engine& engine,
                          void* data) {
  using Type = dnnl::memory::data_type;
  using Tag = dnnl::memory::format_tag;
  static const std::map<DType, Type> types{{DType::uint8, Type::u8},
                                           {DType::int8, Type::s8},
                                           {DType::bfloat16, Type::bf16},
                                           {DType::float32, Type::f32}};
  const dnnl::memory::desc layout({1, image.channels, image.height, image.width},
                                  types.at(desc.get_dtype()),
                                  desc.get_layout() == "NHWC" ? Tag::nhwc : Tag::nchw);
  return {layout, engine, data};
}

/// VART's own host buffers cannot borrow memory.
class BorrowingBuffer : public vart::TensorBuffer {
 public:
  BorrowingBuffer(const TensorDesc& desc, void* data) : BorrowingBuffer(describe(desc), data) {}

  /// VART's copy asks only for the start of each batch item, and there is one.
  std::pair<std::uint64_t, std::size_t> data(std::vector<std::int32_t>) override {
    return {reinterpret_cast<std::uintptr_t>(data_), owned_->get_data_size()};
  }

 private:
  BorrowingBuffer(std::unique_ptr<xir::Tensor> tensor, void* data)
      : TensorBuffer(tensor.get()), owned_(std::move(tensor)), data_(data) {}

  static std::unique_ptr<xir::Tensor> describe(const TensorDesc& desc) {
    const auto type = is_integer(desc.get_dtype()) ? xir::DataType::XINT : xir::DataType::FLOAT;
    auto tensor =
        xir::Tensor::create(desc.get_name(), {desc.get_shape().begin(), desc.get_shape().end()},
                            xir::DataType{type, bit_width(desc.get_dtype())});
    tensor->set_attr<int>("fix_point", desc.get_quantization().position());
    return tensor;
  }

  std::unique_ptr<xir::Tensor> owned_;
  void* data_;
};

}  // namespace

Copy opencv_copy(const Work& work) {
  const cv::Mat from = opencv_image(work.image, work.from_desc().get_dtype(), work.from_data());
  if (work.from_desc().get_layout() == work.to_desc().get_layout()) {
    return [from, to = opencv_image(work.image, work.to_desc().get_dtype(), work.to_data()),
            factor = work.factor()]() mutable { from.convertTo(to, to.type(), factor); };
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

Copy onednn_copy(const Work& work) {
  omp_set_num_threads(1);
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const dnnl::memory from = onednn_image(work.image, work.from_desc(), engine, work.from_data());
  const dnnl::memory to = onednn_image(work.image, work.to_desc(), engine, work.to_data());
  dnnl::primitive_attr attributes;
  if (work.factor() != 1) attributes.set_output_scales(0, {work.factor()});
  const dnnl::reorder::primitive_desc chosen(from, to, attributes, /*allow_empty=*/true);
  if (!chosen) return {};
  const std::unordered_map<int, dnnl::memory> arguments{{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
  return [reorder = dnnl::primitive(dnnl::reorder(chosen)), stream = dnnl::stream(engine),
          arguments]() mutable {
    reorder.execute(stream, arguments);
    stream.wait();
  };
}

Copy vart_copy(const Work& work) {
  return [from = std::make_shared<BorrowingBuffer>(work.from_desc(), work.from_data()),
          to = std::make_shared<BorrowingBuffer>(work.to_desc(), work.to_data())] {
    vart::TensorBuffer::copy_tensor_buffer(from.get(), to.get());
  };
}

}  // namespace tbuf::bench
