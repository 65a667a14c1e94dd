// Fashion-MNIST's test set (Zalando Research, MIT licence), from Debian's dataset-fashion-mnist.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace classify {

struct Dataset {
  static constexpr std::size_t count = 10'000;
  static constexpr std::size_t image_size = 28 * 28;

  std::vector<std::uint8_t> images = read("t10k-images-idx3-ubyte.gz", 16, count* image_size);
  std::vector<std::uint8_t> labels = read("t10k-labels-idx1-ubyte.gz", 8, count);

 private:
  static std::vector<std::uint8_t> read(const std::string& name, int header, std::size_t size) {
    const char* folder = std::getenv("FASHION_MNIST");
    const std::string path =
        std::string(folder != nullptr ? folder : "/usr/share/datasets/fashion-mnist") + "/" + name;
    const std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
    std::vector<std::uint8_t> bytes(size);
    if (!file || gzseek(file.get(), header, SEEK_SET) != header ||
        gzfread(bytes.data(), size, 1, file.get()) != 1) {
      throw std::runtime_error(
          "cannot read " + path +
          "; install dataset-fashion-mnist, or name its folder in FASHION_MNIST");
    }
    return bytes;
  }
};

}  // namespace classify
