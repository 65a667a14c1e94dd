#include "backends/vulkan/launcher.h"

#include "backends/vulkan/convert_spirv.h"
#include "backends/vulkan/preprocess_spirv.h"

namespace tbuf::vulkan {
namespace {

/// The most that vkCmdUpdateBuffer takes.
constexpr VkDeviceSize max_update_size = 65536;

}  // namespace

const Shader& Launcher::shader_for(Program program) {
  if (program == Program::convert) {
    return convert_ ? *convert_ : convert_.emplace(api_, convert_spirv);
  }
  return preprocess_ ? *preprocess_ : preprocess_.emplace(api_, preprocess_spirv);
}

void Launcher::launch(const Launch& launch) {
  const std::lock_guard lock(mutex_);
  const Shader& shader = shader_for(launch.program);
  if (!tables_) tables_ = heap_.allocate(Table::max_words * 4, device_local);
  const std::span bytes = std::as_bytes(std::span(launch.table.words));
  const Slice table{tables_.get(), 0, bytes.size()};

  Queue::Recording recording = queue_.record({table.written(), launch.read, launch.written});
  for (VkDeviceSize done = 0; done < bytes.size(); done += max_update_size) {
    api_.vkCmdUpdateBuffer(recording.commands(), tables_->buffer, done,
                           std::min(max_update_size, bytes.size() - done), &bytes[done]);
  }
  recording.prepare({table.read(), launch.read, launch.written});
  shader.dispatch(recording.commands(), table.address(), divide_up(launch.threads, group_size),
                  launch.layers);
}

}  // namespace tbuf::vulkan
