// Classifies 10,000 images on every usable device, or on the one named, with the same code.
#include <tbuf/tbuf.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>

#include "examples/classify/dataset.h"

namespace {

using classify::Dataset;
using tbuf::TensorBuffer;
using Labels = std::vector<std::int32_t>;

/// The runner code. Nothing in it depends on the backend, or on whose the buffers are.
Labels predict(tbuf::Runner& runner, TensorBuffer* input, TensorBuffer* output,
               const Dataset& data) {
  const std::size_t batch = input->get_tensor()->get_shape()[0];
  Labels labels(Dataset::count);
  for (std::size_t first = 0; first < labels.size(); first += batch) {
    const std::size_t count = std::min(batch, labels.size() - first);
    input->copy_from_host(0, &data.images[first * Dataset::image_size], count * Dataset::image_size,
                          0);
    const auto [job, status] = runner.execute_async({input}, {output});
    runner.wait(job);
    output->copy_to_host(0, &labels[first], count * sizeof labels[0], 0);
  }
  return labels;
}

Labels with_own_buffers(tbuf::Runner& runner, const Dataset& data) {
  return predict(runner, runner.get_inputs()[0], runner.get_outputs()[0], data);
}

Labels with_unowned_addresses(tbuf::Runner& runner, const Dataset& data) {
  // These stand for a decoder or a driver, which would tell us nothing but the addresses.
  const tbuf::TensorDesc& images = *runner.get_input_tensors()[0];
  const tbuf::TensorDesc& labels = *runner.get_output_tensors()[0];
  const auto frames = TensorBuffer::create(images, runner.get_device(), tbuf::MemoryKind::device);
  const auto results = TensorBuffer::create(labels, runner.get_device(), tbuf::MemoryKind::device);

  const auto input = TensorBuffer::wrap_device(images, frames->device_address().first);
  const auto output = TensorBuffer::wrap_device(labels, results->device_address().first);
  return predict(runner, input.get(), output.get(), data);
}

/// A dma-buf, for one, has no address that a program may know.
bool has_addresses(const tbuf::Device& device) {
  const tbuf::TensorDesc desc("probe", {1}, tbuf::DType::uint8);
  const auto probe = TensorBuffer::create(desc, device, tbuf::MemoryKind::device);
  try {
    return probe->device_address().second != 0;
  } catch (const tbuf::Error&) {
    return false;
  }
}

/// Prints a row of the table.
Labels measure(const tbuf::Pipeline& pipeline, const tbuf::Device& device, const Dataset& data,
               bool own) {
  const auto runner = tbuf::Runner::create(pipeline, device);
  const auto start = std::chrono::steady_clock::now();
  Labels labels = own ? with_own_buffers(*runner, data) : with_unowned_addresses(*runner, data);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  const double right = std::inner_product(labels.begin(), labels.end(), data.labels.begin(), 0,
                                          std::plus(), std::equal_to());
  std::printf("%-16s %-8s %7.2f%% %10.0f %13ju\n", device.uri().c_str(), own ? "own" : "unowned",
              100 * right / Dataset::count, Dataset::count / time.count(),
              std::uintmax_t{runner->statistics().bytes_staged});
  return labels;
}

std::vector<std::string> usable_devices() {
  std::vector<std::string> uris;
  for (const tbuf::DeviceInfo& device : tbuf::devices()) {
    if (device.available) uris.push_back(device.uri);
  }
  return uris;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2 || argc > 4) {
    std::fprintf(stderr, "usage: classify PIPELINE.json [DEVICE [PREDICTIONS.npy]]\n");
    return 2;
  }
  const tbuf::Pipeline pipeline = tbuf::Pipeline::load(argv[1]);
  const Dataset data;
  std::printf("%-16s %-8s %8s %10s %13s\n", "device", "buffers", "accuracy", "images/s",
              "bytes staged");
  Labels first;
  for (const std::string& uri : argc > 2 ? std::vector<std::string>{argv[2]} : usable_devices()) {
    const tbuf::Device device = tbuf::Device::open(uri);
    for (const bool own : {true, false}) {
      if (!own && !has_addresses(device)) {
        std::printf("%-16s %-8s skipped: it gives out no addresses\n", uri.c_str(), "unowned");
        continue;
      }
      const Labels labels = measure(pipeline, device, data, own);
      if (first.empty()) first = labels;
      if (labels != first) throw std::runtime_error("the predictions differ from the first run's");
    }
  }
  const tbuf::TensorDesc desc("labels", {Dataset::count}, tbuf::DType::int32);
  if (argc > 3) tbuf::save(argv[3], *TensorBuffer::wrap_host(desc, first.data()));
} catch (const std::exception& error) {
  std::fprintf(stderr, "classify: %s\n", error.what());
  return 1;
}
