#include "tests/model/buffers.h"

#include <unistd.h>

#include "tbuf/abi/failure.h"

namespace tbuf::model {
namespace {

std::vector<std::int64_t> signed_axes(const View::Axes& axes) { return {axes.begin(), axes.end()}; }

TensorDesc strided_desc(const View& view) {
  return dense_desc(view).with_strides(signed_axes(view.strides));
}

}  // namespace

TensorDesc dense_desc(const View& view) {
  const DType dtype = view.bits == 4 ? DType::uint4 : view.bits == 8 ? DType::uint8 : DType::uint16;
  return {plugin::concat("b", view.buffer(), "+", view.origins[0] % buffer_pitch),
          signed_axes(view.shape), dtype};
}

void Buffers::allocate(const Step& step, const std::optional<Stream>& stream) {
  const View& all = step.to.view;
  const Allocation& home = program_.home(step.to);
  holders_[all.buffer()][Route::owner] = {
      stream ? TensorBuffer::create(dense_desc(all), *stream)
             : TensorBuffer::create(dense_desc(all), machine_.device(home.device), home.kind),
      all.origins[0]};
}

void Buffers::import_memory(const Step& step) {
  const View& part = step.to.view;
  const MemoryHandle handle = reach(step.from.view)->export_memory(MemoryHandle::Type::memfd);
  const Device& device = machine_.device(part.route == Route::first_import ? shareable_cpu : cpu);
  Buffer imported = TensorBuffer::import_memory(dense_desc(part), handle, device);
  close(static_cast<int>(handle.value));
  const std::scoped_lock lock(mutex_);
  holders_[part.buffer()][part.route] = {std::move(imported), part.origins[0]};
}

void Buffers::drop_owner(std::size_t buffer) {
  std::vector<Buffer> ending;
  {
    const std::scoped_lock lock(mutex_);
    for (Borrower& borrower : borrowers_) {
      if (borrower.view.has_item_in(buffer)) ending.push_back(std::move(borrower.buffer));
    }
  }
  ending.clear();
  holders_[buffer].erase(Route::owner);
}

void Buffers::free(std::size_t buffer) {
  drop_owner(buffer);
  holders_[buffer].clear();
}

Buffer Buffers::reach(const View& view) {
  if (view.route == Route::address) return borrow(view);
  if (!view.lies_apart()) return view_at(view.origins[0], strided_desc(view), view.route);
  View item = view;
  item.shape[0] = 1;
  std::vector<Buffer> items;
  std::vector<TensorBuffer*> pointers;
  pointers.reserve(view.origins.size());
  for (const std::size_t origin : view.origins) {
    pointers.push_back(items.emplace_back(view_at(origin, strided_desc(item), view.route)).get());
  }
  return TensorBuffer::from_items(pointers);
}

Buffer Buffers::view_at(std::size_t origin, const TensorDesc& desc, Route route) {
  std::unique_lock lock(mutex_);
  const Holder holder = holders_[origin / buffer_pitch].at(route);
  lock.unlock();
  return holder.buffer->view(desc, origin - holder.origin);
}

Buffer Buffers::borrow(const View& view) {
  const TensorDesc byte("", {1}, DType::uint8);
  std::vector<std::uint64_t> addresses;
  addresses.reserve(view.origins.size());
  for (const std::size_t origin : view.origins) {
    addresses.push_back(view_at(origin, byte, Route::owner)->device_address().first);
  }
  const TensorDesc desc = strided_desc(view);
  const Device& device = machine_.device(program_.buffers[view.buffer()].device);
  Buffer buffer = view.lies_apart() ? TensorBuffer::create_unowned_device_tensor_buffer(
                                          &desc, addresses.data(), addresses.size(), device)
                                    : TensorBuffer::wrap_device(desc, addresses[0], device);
  const std::scoped_lock lock(mutex_);
  borrowers_.push_back({view, buffer});
  return buffer;
}

}  // namespace tbuf::model
