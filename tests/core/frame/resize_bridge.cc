// Lets Python resize a dense RGB picture with the library, and with OpenCV.
#include <tbuf/tbuf.h>

#include <opencv2/imgproc.hpp>

/// The letterbox is grey.
TBUF_ENTRY void resize_with_tensorbuf(void* from, int from_height, int from_width, void* to,
                                      int height, int width, const char* filter, const char* fit,
                                      bool antialias) {
  using namespace tbuf;
  const Frame frame = Frame::wrap_host(PixelFormat::rgb, from_width, from_height,
                                       {{from, std::size_t{3} * from_width}});
  const TensorDesc desc =
      TensorDesc("resized", {height, width, 3}, DType::uint8).with_layout("HWC");
  preprocess(
      {frame}, *TensorBuffer::wrap_host(desc, to),
      {.fit = parse_fit(fit), .filter = parse_filter(filter), .antialias = antialias, .pad = 114});
}

TBUF_ENTRY void resize_with_opencv(void* from, int from_height, int from_width, void* to,
                                   int height, int width, bool is_cubic) {
  cv::resize(cv::Mat(from_height, from_width, CV_8UC3, from), cv::Mat(height, width, CV_8UC3, to),
             {width, height}, 0, 0, is_cubic ? cv::INTER_CUBIC : cv::INTER_LINEAR);
}
