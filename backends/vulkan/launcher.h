#pragma once

#include <cstring>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "backends/vulkan/heap.h"
#include "backends/vulkan/queue.h"
#include "backends/vulkan/shader.h"
#include "backends/vulkan/shaders/arguments.h"

namespace tbuf::vulkan {

/// The words that tell a shader what to do.
class Table {
 public:
  static constexpr std::size_t max_words = 1 << 19;

  /// Returns the word at which the values begin.
  template <class T>
  std::uint32_t append(std::span<const T> values) {
    const std::size_t first = words.size();
    words.resize(first + divide_up(values.size_bytes(), 4));
    std::memcpy(&words[first], values.data(), values.size_bytes());
    return first;
  }

  /// Writes over words that are there.
  template <class T>
  void put(std::size_t first, const T& value) {
    std::memcpy(&words[first], &value, sizeof value);
  }

  std::vector<std::uint32_t> words;
};

/// Whether a shader's 32-bit indices reach the slice, and elements of that width are aligned in it.
inline bool shaders_reach(const Slice& slice, int element_width) {
  return slice.buffer->address != 0 && slice.size <= INT32_MAX &&
         slice.address() % (std::min(element_width, 32) / 8) == 0;
}

inline Address split_address(VkDeviceAddress address) {
  return {static_cast<uint>(address), static_cast<uint>(address >> 32)};
}

/// Queues the backend's own shaders, each of which is compiled at its first use. Thread-safe.
class Launcher {
 public:
  enum class Program { convert, preprocess };

  struct Launch {
    Program program;
    const Table& table;
    std::uint32_t threads;  ///< In each layer.
    std::uint32_t layers;
    Touch read;
    Touch written;
  };

  Launcher(const Api& api, Heap& heap, Queue& queue) : api_(api), heap_(heap), queue_(queue) {}

  bool is_usable() const { return api_.has(TBUF_VULKAN_SMALL_STORAGE); }

  void launch(const Launch& launch);

 private:
  const Shader& shader_for(Program program);

  const Api& api_;
  Heap& heap_;
  Queue& queue_;

  std::mutex mutex_;  // It is taken before the queue's.
  std::optional<Shader> convert_;
  std::optional<Shader> preprocess_;
  BufferRef tables_;  // The queue writes each table, so its barriers protect the earlier ones.
};

}  // namespace tbuf::vulkan
