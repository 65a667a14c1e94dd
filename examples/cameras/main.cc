// Watches four GStreamer test patterns, or some video files, with ResNet-18 on every usable device.
// examples/resnet/export.py writes the model's folder, and TBUF_ONNXRUNTIME names the engine.
#include <gst/gst.h>
#include <tbuf/tbuf.h>

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "examples/cameras/watcher.h"

namespace cameras {
namespace {

using Names = std::vector<std::string>;

struct Arguments {
  Arguments(int argc, char** argv) {
    g_autofree char* device = nullptr;
    const GOptionEntry options[] = {
        {"device", 0, 0, G_OPTION_ARG_STRING, &device, "Run on this device alone", "URI"},
        {"rounds", 0, 0, G_OPTION_ARG_INT, &rounds, "Take at most N frames of each camera (12)",
         "N"},
        {}};
    g_autoptr(GOptionContext) parser = g_option_context_new("MODEL_FOLDER [VIDEO...]");
    g_autoptr(GError) error = nullptr;
    g_option_context_add_main_entries(parser, options, nullptr);
    if (!g_option_context_parse(parser, &argc, &argv, &error))
      throw std::runtime_error(error->message);
    if (argc < 2) throw std::runtime_error("it needs the model's folder; see --help");
    if (rounds < 1) throw std::runtime_error("--rounds must be at least 1");
    folder = argv[1];
    videos.assign(argv + 2, argv + argc);
    devices = device != nullptr ? Names{device} : usable_devices();
  }

  static Names usable_devices() {
    Names uris;
    for (const tbuf::DeviceInfo& device : tbuf::devices()) {
      if (device.available) uris.push_back(device.uri);
    }
    return uris;
  }

  std::string folder;
  Names videos;
  Names devices;
  int rounds = 12;
};

Names read_labels(const std::string& path) {
  std::ifstream file(path);
  Names labels;
  for (std::string line; std::getline(file, line);) labels.push_back(line);
  if (labels.size() != 1000) throw std::runtime_error("cannot read 1,000 labels from " + path);
  return labels;
}

void print(const std::string& device, const Names& cameras, const Report& report,
           const Names& labels) {
  if (report.rounds == 0) throw std::runtime_error("a video has no frames");
  const auto each_round = [&](Clock::duration total) {
    return std::chrono::duration<double, std::milli>(total).count() / report.rounds;
  };
  std::printf("%s: %zu frames, %.1f a second, %ju bytes staged\n", device.c_str(),
              report.rounds * cameras.size(), 1000.0 * cameras.size() / each_round(report.elapsed),
              std::uintmax_t{report.bytes_staged});
  std::printf("  ms a round: %.1f waiting for cameras, %.1f preprocessing, %.1f in the network\n",
              each_round(report.waiting_for_cameras), each_round(report.preprocessing),
              each_round(report.in_network));
  const auto& [guesses, surest, corner, corner_probability] = report.last;
  for (std::size_t i = 0; i < cameras.size(); ++i) {
    std::printf("  %s: %.1f%% %s", cameras[i].c_str(), 100 * guesses[i].probability,
                labels[guesses[i].label].c_str());
    if (i == surest) {
      std::printf(", and %.1f%% in %dx%d at (%d, %d)", 100 * corner_probability, corner.width,
                  corner.height, corner.x, corner.y);
    }
    std::printf("\n");
  }
}

void run(const Arguments& arguments) {
  const Names labels = read_labels(arguments.folder + "/labels.txt");
  const bool has_videos = !arguments.videos.empty();
  const Names names =
      has_videos ? arguments.videos : Names{"smpte", "ball", "pinwheel", "circular"};
  for (const std::string& uri : arguments.devices) {
    std::vector<Camera> cameras;
    std::ranges::transform(names, std::back_inserter(cameras),
                           has_videos ? Camera::file : Camera::test_pattern);
    const Report report = watch(std::move(cameras), arguments.folder + "/resnet18.onnx",
                                tbuf::Device::open(uri), arguments.rounds);
    print(uri, names, report, labels);
  }
}

}  // namespace
}  // namespace cameras

int main(int argc, char** argv) try {
  gst_init(nullptr, nullptr);
  cameras::run({argc, argv});
} catch (const std::exception& error) {
  std::fprintf(stderr, "cameras: %s\n", error.what());
  return 1;
}
