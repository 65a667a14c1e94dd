// Prints the five likeliest classes of a picture, by any ImageNet classifier in ONNX form.
// export.py makes one. TBUF_DEVICE picks the device, and TBUF_ONNXRUNTIME names the engine.
#include <tbuf/tbuf.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <numeric>

#include "tools/tbuf/picture/picture.h"

namespace {

using tbuf::TensorBuffer;
using tbuf::TensorDesc;

const tbuf::PreprocessOptions imagenet{.fit = tbuf::Fit::crop,
                                       .filter = tbuf::Filter::bicubic,
                                       .antialias = true,
                                       .mean = {123.675F, 116.28F, 103.53F},
                                       .stddev = {58.395F, 57.12F, 57.375F}};

/// The middle 95%, on which the model was evaluated. A picture of the model's size is taken whole.
tbuf::Frame middle_of(const tbuf::Frame& picture, const TensorDesc& input) {
  const auto size = [&](char axis) { return input.get_shape()[input.get_layout().find(axis)]; };
  const int width = picture.width();
  const int height = picture.height();
  if (width == size('W') && height == size('H')) return picture;
  const int left = (width + 20) / 40;
  const int top = (height + 20) / 40;
  return picture.crop(left, top, width - 2 * left, height - 2 * top);
}

/// The model's input for one picture. An ONNX file does not say where the channels are.
TensorDesc one_picture(const tbuf::Runner& runner) {
  const std::vector<const TensorDesc*>& inputs = runner.get_input_tensors();
  std::vector<std::int64_t> shape =
      inputs.size() == 1 ? inputs[0]->get_shape() : std::vector<std::int64_t>{};
  if (shape.size() != 4 || shape[0] > 1 || (shape[1] != 3 && shape[3] != 3)) {
    throw std::runtime_error(
        "the model must take one RGB picture, as [1, 3, H, W] or [1, H, W, 3]");
  }
  shape[0] = 1;
  std::ranges::replace(shape, -1, 224);
  return inputs[0]->with_shape(shape).with_layout(shape[1] == 3 ? "NCHW" : "NHWC");
}

std::vector<float> score(const std::string& model, const std::string& path) {
  const tbuf::Op network("onnxruntime", tbuf::Fields().set("model", model));
  const auto runner = tbuf::Runner::create({.steps = {{network}}});

  const TensorDesc desc = one_picture(*runner);
  const tbuf::Frame picture = middle_of(tbuf::picture::read(path), desc);
  const auto input = TensorBuffer::create(desc, runner->get_device());
  tbuf::preprocess({picture}, *input, imagenet);
  runner->run({input.get()}, runner->get_outputs());

  TensorBuffer* output = runner->get_outputs()[0];
  std::vector<float> scores(output->get_tensor()->get_element_num());
  const TensorDesc floats = output->get_tensor()->with_dtype(tbuf::DType::float32);
  TensorBuffer::copy_tensor_buffer(output, TensorBuffer::wrap_host(floats, scores.data()).get());
  return scores;
}

/// Applies a softmax, unless the model has.
void to_probabilities(std::vector<float>& scores) {
  if (scores.empty()) return;
  const auto total = [&] { return std::reduce(scores.begin(), scores.end()); };
  const auto [least, most] = std::ranges::minmax(scores);
  if (least >= 0 && std::abs(total() - 1) < 0.01F) return;
  for (float& value : scores) value = std::exp(value - most);
  for (const float sum = total(); float& value : scores) value /= sum;
}

std::vector<std::string> read_labels(const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> labels;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with("\uFEFF")) line.erase(0, 3);
    labels.push_back(line.substr(0, line.find('\r')));
  }
  if (labels.empty()) throw std::runtime_error("cannot read labels from '" + path + "'");
  return labels;
}

void print_top_five(const std::vector<float>& scores, const std::vector<std::string>& labels) {
  std::vector<std::size_t> classes(scores.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::ranges::stable_sort(classes, std::greater(),
                           [&](std::size_t index) { return scores[index]; });
  classes.resize(std::min<std::size_t>(classes.size(), 5));
  for (const std::size_t index : classes) {
    std::printf("%6.2f%% %4zu %s\n", 100 * scores[index], index,
                index < labels.size() ? labels[index].c_str() : "");
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3 && argc != 4) {
    std::fputs("usage: resnet MODEL.onnx PICTURE [LABELS.txt]\n", stderr);
    return 2;
  }
  const std::vector<std::string> labels =
      argc == 4 ? read_labels(argv[3]) : std::vector<std::string>();
  std::vector<float> scores = score(argv[1], argv[2]);
  to_probabilities(scores);
  print_top_five(scores, labels);
} catch (const std::exception& error) {
  std::fprintf(stderr, "resnet: %s\n", error.what());
  return 1;
}
