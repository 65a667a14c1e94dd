// The Vulkan backend's transfers, each beside plain Vulkan's on the same GPU.
//
//   benchmark [vulkan:N [ROUNDS]]
//
// The two take turns, and each counts with its best round. It fails only if bytes arrive wrong.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>

#include "tbuf/tbuf.h"
#include "tests/backends/vulkan/application.h"

namespace tbuf::vulkan {
namespace {

using Buffer = std::unique_ptr<TensorBuffer>;
using Work = std::function<void()>;

constexpr std::size_t large = 64 << 20;
constexpr std::size_t small = 256;
constexpr std::size_t small_count = 1000;

/// What a program writes by hand: one command buffer, one submission and one wait.
class Plain {
 public:
  explicit Plain(std::uint32_t ordinal) : application_(ordinal) {
    pool_.create(vkCreateCommandPool,
                 VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                         .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT},
                 "vkCreateCommandPool");
    const VkCommandBufferAllocateInfo one{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                          .commandPool = pool_.get(),
                                          .commandBufferCount = 1};
    TBUF_VK(api_, vkAllocateCommandBuffers, &one, &commands_);
  }

  DedicatedBuffer on_host() const {
    return {api_, {.size = large, .required = host_coherent, .preferred = host_cached}};
  }
  DedicatedBuffer on_device() const { return {api_, {.size = large, .required = device_local}}; }

  /// Copies `count` pieces of `size` bytes, with a command for each.
  void copy(const DedicatedBuffer& from, const DedicatedBuffer& to, std::size_t size = large,
            std::size_t count = 1, bool has_barriers = false) const {
    const VkCommandBufferBeginInfo once{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    check(api_.vkBeginCommandBuffer(commands_, &once), "vkBeginCommandBuffer");
    for (std::size_t i = 0; i < count; ++i) {
      if (has_barriers) api_.barrier(commands_);
      const VkBufferCopy piece{i * size, i * size, size};
      api_.vkCmdCopyBuffer(commands_, from.buffer(), to.buffer(), 1, &piece);
    }
    api_.barrier(commands_, /*reaches_the_host=*/true);
    check(api_.vkEndCommandBuffer(commands_), "vkEndCommandBuffer");
    const VkSubmitInfo batch{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                             .commandBufferCount = 1,
                             .pCommandBuffers = &commands_};
    VkQueue queue = application_.foreign().queue;
    check(api_.vkQueueSubmit(queue, 1, &batch, VK_NULL_HANDLE), "vkQueueSubmit");
    check(api_.vkQueueWaitIdle(queue), "vkQueueWaitIdle");
  }

 private:
  vulkan_test::Application application_;
  const Api& api_ = application_.api();
  Owned<VkCommandPool, &Api::vkDestroyCommandPool> pool_{api_};
  VkCommandBuffer commands_ = VK_NULL_HANDLE;
};

double milliseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

class Benchmark {
 public:
  Benchmark(const std::string& uri, int rounds) : gpu_(Device::open(uri)), rounds_(rounds) {
    std::ranges::generate(source_, [next = 0U]() mutable { return ++next % 251; });
    std::printf("%s\n\n| Work | tensorbuf | Plain Vulkan | Ratio | Goal |\n|---|---|---|---|---|\n",
                gpu_.description().c_str());
  }

  /// The bytes go from the source to the host's buffer, the first and the second, and back.
  void large_transfers() {
    const auto speed = [&](const char* name, const Work& ours, const Work& theirs) {
      const auto [our_time, their_time] = race(ours, theirs, rounds_);
      std::printf("| 64 MiB, %s | %.1f ms | %.1f ms | %.0f%% of its speed | 90%% or more |\n", name,
                  our_time, their_time, 100 * their_time / our_time);
    };
    host_->copy_from_host(0, source_.data(), large, 0);
    std::memcpy(plain_host_.host(), source_.data(), large);
    speed(
        "`host` to `device`", [&] { copy(*host_, *first_); },
        [&] { plain_.copy(plain_host_, plain_first_); });
    speed(
        "`device` to `device`", [&] { copy(*first_, *second_); },
        [&] { plain_.copy(plain_first_, plain_second_); });
    clear_host_buffers();
    speed(
        "`device` to `host`", [&] { copy(*second_, *host_); },
        [&] { plain_.copy(plain_second_, plain_host_); });
    verify(large);

    first_->fill_bytes(0);
    const Buffer source = TensorBuffer::wrap_host(desc_, source_.data());
    const Buffer result = TensorBuffer::wrap_host(desc_, result_.data());
    std::vector<std::uint8_t> plain_result(large);
    speed(
        "ordinary memory to `device`", [&] { copy(*source, *first_); },
        [&] {
          std::memcpy(plain_host_.host(), source_.data(), large);
          plain_.copy(plain_host_, plain_first_);
        });
    speed(
        "`device` to ordinary memory", [&] { copy(*first_, *result); },
        [&] {
          plain_.copy(plain_first_, plain_host_);
          std::memcpy(plain_result.data(), plain_host_.host(), large);
        });
    require_right(result_ == source_ && plain_result == source_);
  }

  /// It comes after `large_transfers`, which leaves the source's bytes in the first buffers.
  void small_copies(bool has_barriers) {
    std::vector<std::pair<Buffer, Buffer>> pieces;
    const TensorDesc piece = desc_.with_shape({1, small});
    for (std::size_t offset = 0; offset < small * small_count; offset += small) {
      pieces.emplace_back(first_->view(piece, offset), host_->view(piece, offset));
    }
    clear_host_buffers();
    const auto [ours, theirs] = race(
        [&] {
          for (const auto& [from, to] : pieces) {
            TensorBuffer::copy_tensor_buffer(from.get(), to.get(), {}, stream_);
          }
          stream_.synchronize();
        },
        [&] { plain_.copy(plain_first_, plain_host_, small, small_count, has_barriers); },
        10 * rounds_);
    verify(small * small_count);
    std::printf(
        "| 1,000 copies of 256 bytes, %s | %.2f ms | %.2f ms | %.1f times its time | %s |\n",
        has_barriers ? "beside a barrier for each" : "beside no barriers", ours, theirs,
        ours / theirs, "3 or less");
  }

 private:
  static std::pair<double, double> race(const Work& ours, const Work& theirs, int rounds) {
    std::pair<double, double> best{INFINITY, INFINITY};
    for (int round = 0; round < rounds; ++round) {
      best.first = std::min(best.first, milliseconds(ours));
      best.second = std::min(best.second, milliseconds(theirs));
    }
    return best;
  }

  static void require_right(bool holds) {
    if (!holds) throw std::runtime_error("a transfer gave wrong bytes");
  }

  void copy(TensorBuffer& from, TensorBuffer& to) const {
    TensorBuffer::copy_tensor_buffer(&from, &to, {}, stream_);
    stream_.synchronize();
  }

  void clear_host_buffers() const {
    host_->fill_bytes(0);
    std::memset(plain_host_.host(), 0, large);
  }

  void verify(std::size_t size) const {
    require_right(std::memcmp(host_->read<std::uint8_t>().data(), source_.data(), size) == 0 &&
                  std::memcmp(plain_host_.host(), source_.data(), size) == 0);
  }

  const Device gpu_;
  const int rounds_;
  const Stream stream_{gpu_};
  const TensorDesc desc_{"bytes", {1, large}, DType::uint8};
  std::vector<std::uint8_t> source_ = std::vector<std::uint8_t>(large);
  std::vector<std::uint8_t> result_ = std::vector<std::uint8_t>(large);
  const Buffer host_ = TensorBuffer::create(desc_, gpu_, MemoryKind::host);
  const Buffer first_ = TensorBuffer::create(desc_, gpu_, MemoryKind::device);
  const Buffer second_ = TensorBuffer::create(desc_, gpu_, MemoryKind::device);
  const Plain plain_{static_cast<std::uint32_t>(gpu_.ordinal())};
  const DedicatedBuffer plain_host_ = plain_.on_host();
  const DedicatedBuffer plain_first_ = plain_.on_device();
  const DedicatedBuffer plain_second_ = plain_.on_device();
};

}  // namespace
}  // namespace tbuf::vulkan

int main(int argc, char** argv) try {
  const int rounds = argc > 2 ? static_cast<int>(std::strtol(argv[2], nullptr, 10)) : 30;
  if (argc > 3 || rounds < 1) {
    std::fprintf(stderr, "usage: benchmark [vulkan:N [ROUNDS]]\n");
    return 2;
  }
  tbuf::vulkan::Benchmark benchmark(argc > 1 ? argv[1] : "vulkan:0", rounds);
  benchmark.large_transfers();
  benchmark.small_copies(true);
  benchmark.small_copies(false);
} catch (const std::exception& error) {
  std::fprintf(stderr, "benchmark: %s\n", error.what());
  return 1;
}
