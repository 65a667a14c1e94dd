// The CUDA backend's speed, each row beside the runtime API's in the same run. It needs a GPU.
//
//   benchmark [TEXT]    only the rows whose names hold TEXT
//
// It exits with 1 on an error, and with 2 if a row misses its goal.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "benchmarks/cuda/kernel_rows.h"
#include "tbuf/interop/cuda.hpp"
#include "tbuf/tbuf.h"

namespace tbuf {
namespace {

using Buffer = std::unique_ptr<TensorBuffer>;

void check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

class Benchmark {
 public:
  explicit Benchmark(std::string filter) : filter_(std::move(filter)) {
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&stop_));
    std::printf("%s\n%-52s %12s %12s %6s %5s\n", device_.description().c_str(), "", "tensorbuf",
                "baseline", "ratio", "goal");
  }

  bool met_every_goal() const { return met_; }

  void transfers() {
    constexpr std::int64_t size = 64 * mebibyte;
    const Buffer shared = TensorBuffer::create(bytes(size), Device::open("cuda:0?mirror=1"));
    void* const host = reinterpret_cast<void*>(shared->data().first);
    void* const gpu = cuda::device_pointer(*shared);
    shared->copy_from_host(0, words_.data(), size, 0);
    const auto raw = [&](void* to, const void* from) {
      check(cudaMemcpyAsync(to, from, size, cudaMemcpyDefault, native_));
      check(cudaStreamSynchronize(native_));
    };
    rates(
        "pinned upload, 64 MiB", 0.95, size, [&] { shared->sync_for_write(); },
        [&] { raw(gpu, host); });
    rates(
        "pinned download, 64 MiB", 0.95, size, [&] { shared->sync_for_read(); },
        [&] { raw(host, gpu); });

    const Buffer buffer = TensorBuffer::create(bytes(large), device_, MemoryKind::device);
    const auto plain = [](void* to, const void* from) {
      check(cudaMemcpy(to, from, large, cudaMemcpyDefault));
      check(cudaStreamSynchronize(nullptr));  // An upload returns before its last DMA ends.
    };
    buffer->copy_from_host(0, words_.data(), large, 0);
    rates(
        "pageable upload, 256 MiB", 1.5, large,
        [&] { buffer->copy_from_host(0, words_.data(), large, 0); },
        [&] { plain(cuda::device_pointer(*buffer), words_.data()); });
    rates(
        "pageable download, 256 MiB", no_goal, large,
        [&] { buffer->copy_to_host(0, words_.data(), large, 0); },
        [&] { plain(words_.data(), cuda::device_pointer(*buffer)); });
  }

  /// Both forms of `shared` memory, each beside the same kernel on `device` memory.
  void shared_memory() {
    const TensorDesc pixels = Side{DType::uint8, "NHWC"}.describe(32, 3, 224);
    const TensorDesc planes = Side{DType::float32, "NCHW"}.describe(32, 3, 224);
    const Buffer own_pixels = arenas_[2]->view(pixels);
    const Buffer own_planes = arenas_[0]->view(planes);
    const auto widen = [&](const Buffer& from, const Buffer& to) {
      TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {.stddev = {255}}, stream_);
    };
    for (const std::string option : {"mirror=1", "mirror=0"}) {
      const Device device = Device::open("cuda:0?" + option);
      const Buffer input = TensorBuffer::create(pixels, device);
      const Buffer output = TensorBuffer::create(planes, device);
      TensorBuffer::copy_tensor_buffer(own_pixels.get(), input.get());
      const auto row = [&](const char* what, const Work& work) {
        const auto waited = [&](const Work& queue) {
          queue();
          stream_.synchronize();
        };
        rates(
            "shared, " + option + ": " + what, no_goal,
            pixels.get_data_size() + planes.get_data_size(), [&] { waited(work); },
            [&] { waited([&] { widen(own_pixels, own_planes); }); });
      };
      row("a kernel reads it", [&] { widen(input, own_planes); });
      row("a kernel writes it", [&] { widen(own_pixels, output); });
      row("sync, kernel and sync", [&] {
        input->sync_for_write();
        widen(input, output);
        output->sync_for_read();
      });
    }
  }

  void allocation() {
    cudaMemPool_t pool = nullptr;
    std::uint64_t everything = UINT64_MAX;  // The baseline at its best: it never gives memory back.
    check(cudaDeviceGetDefaultMemPool(&pool, 0));
    check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &everything));
    const auto row = [&](const char* name, const std::vector<TensorDesc>& descs) {
      if (!is_wanted(name)) return;
      const auto [ours, theirs] = medians(
          [&] {
            for (const TensorDesc& desc : descs) TensorBuffer::create(desc, stream_);
          },
          [&] {
            for (const TensorDesc& desc : descs) {
              void* pointer = nullptr;
              check(cudaMallocAsync(&pointer, desc.get_data_size(), native_));
              check(cudaFreeAsync(pointer, native_));
            }
          },
          &Benchmark::on_host);
      const double each = 1e9 / static_cast<double>(descs.size());
      report(name, ours * each, theirs * each, "ns", theirs / ours, 1);
    };
    row("allocate and free, 1 MiB", std::vector(1000, bytes(mebibyte)));
    std::vector<TensorDesc> varied;
    varied.reserve(1000);
    for (int i = 0; i < 1000; ++i) varied.push_back(bytes(1 + words_[i] % (16 * mebibyte)));
    row("allocate and free, 1,000 sizes up to 16 MiB", varied);
  }

  void kernels() {
    for (const KernelRow& row : kernel_rows()) {
      if (!is_wanted(row.name)) continue;
      // Two pairs of buffers take turns, so that no call finds its bytes in the L2 cache.
      const Work pairs[] = {row.bind(*arenas_[2], *arenas_[0], stream_),
                            row.bind(*arenas_[3], *arenas_[1], stream_)};
      against_copy(row.name, row.moved, [&] { pairs[++turn_ % 2](); }, row.goal);
    }
  }

 private:
  bool is_wanted(const std::string& name) const { return name.find(filter_) != std::string::npos; }

  double on_host(const Work& work) {
    stream_.synchronize();
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  /// The first call keeps the GPU busy while the timed ones are queued.
  double on_gpu(const Work& work) {
    constexpr int calls = 10;
    work();
    check(cudaEventRecord(start_, native_));
    for (int call = 0; call < calls; ++call) work();
    check(cudaEventRecord(stop_, native_));
    stream_.synchronize();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start_, stop_));
    return milliseconds / 1e3 / calls;
  }

  /// Seconds for each. They take turns, so that a change of clocks falls on both.
  std::pair<double, double> medians(const Work& ours, const Work& theirs,
                                    double (Benchmark::*time)(const Work&)) {
    constexpr int rounds = 15;
    std::vector<double> times[2];
    for (int round = 0; round < rounds; ++round) {
      times[0].push_back((this->*time)(ours));
      times[1].push_back((this->*time)(theirs));
    }
    for (std::vector<double>& each : times) std::ranges::sort(each);
    return {times[0][rounds / 2], times[1][rounds / 2]};
  }

  void report(const std::string& name, double ours, double theirs, const char* unit, double ratio,
              double goal) {
    std::printf("%-52s %7.1f %-4s %7.1f %-4s %6.2f", name.c_str(), ours, unit, theirs, unit, ratio);
    if (goal != no_goal) std::printf(" %5.2f%s", goal, ratio < goal ? " MISSED" : "");
    std::printf("\n");
    std::fflush(stdout);  // A run that is cut short keeps its rows.
    met_ &= ratio >= goal;
  }

  void rates(const std::string& name, double goal, double size, const Work& work,
             const Work& baseline) {
    if (!is_wanted(name)) return;
    const auto [ours, theirs] = medians(work, baseline, &Benchmark::on_host);
    report(name, size / ours / 1e9, size / theirs / 1e9, "GB/s", theirs / ours, goal);
  }

  /// `moved` counts the bytes read and the bytes written, as the copy's rate does.
  void against_copy(const std::string& name, double moved, const Work& work, double goal) {
    const auto copy = [&] {
      const int pair = ++turn_ % 2;
      check(cudaMemcpyAsync(cuda::device_pointer(*arenas_[pair]),
                            cuda::device_pointer(*arenas_[2 + pair]), large, cudaMemcpyDefault,
                            native_));
    };
    const auto [ours, theirs] = medians(work, copy, &Benchmark::on_gpu);
    report(name, moved / ours / 1e9, 2 * large / theirs / 1e9, "GB/s",
           moved / ours / (2 * large / theirs), goal);
  }

  Buffer make_arena() {
    Buffer arena = TensorBuffer::create(bytes(large), device_, MemoryKind::device);
    arena->copy_from_host(0, words_.data(), large, 0);
    return arena;
  }

  const std::string filter_;
  const Device device_ = Device::open("cuda:0");
  const Stream stream_{device_};
  cudaStream_t native_ = cuda::native_stream(stream_);
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
  std::vector<std::uint32_t> words_ = random_words(large);
  Buffer arenas_[4] = {make_arena(), make_arena(), make_arena(),
                       make_arena()};  // Two targets, and two sources.
  int turn_ = 0;
  bool met_ = true;
};

}  // namespace
}  // namespace tbuf

int main(int argc, char** argv) {
  try {
    tbuf::Benchmark benchmark(argc > 1 ? argv[1] : "");
    benchmark.transfers();
    benchmark.shared_memory();
    benchmark.allocation();
    benchmark.kernels();
    return benchmark.met_every_goal() ? 0 : 2;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "benchmark: %s\n", error.what());
    return 1;
  }
}
