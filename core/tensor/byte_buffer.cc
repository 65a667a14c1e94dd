#include "tbuf/buffer/byte_buffer.h"

#include "core/base/text.h"
#include "core/buffer/plain_bytes.h"

namespace tbuf {
namespace {

TensorDesc desc_of(std::size_t length) { return bytes_desc("bytes", length); }

/// New memory that begins with a copy of `start`, if there is one, and ends with zeros.
std::unique_ptr<TensorBuffer> allocate(std::size_t length, const Device& device,
                                       TensorBuffer* start = nullptr) {
  auto bytes = TensorBuffer::create(desc_of(length), device, MemoryKind::device);
  const std::size_t kept = start != nullptr ? start->get_tensor()->get_data_size() : 0;
  if (kept > 0) TensorBuffer::copy_tensor_buffer(start, bytes->view(desc_of(kept)).get());
  if (kept < length) bytes->view(desc_of(length - kept), kept)->fill_bytes(0);
  return bytes;
}

}  // namespace

ByteBuffer::ByteBuffer(std::size_t length, const Device& device)
    : bytes_(allocate(length, device)) {}

ByteBuffer::ByteBuffer(void* data, std::size_t length, const Device& device)
    : bytes_(wrap_pointer(desc_of(length), data, device)), borrowed_(true) {}

ByteBuffer::ByteBuffer(const ByteBuffer& other) : borrowed_(other.borrowed_) {
  if (!other.bytes_) return;
  bytes_ = borrowed_ ? other.view() : allocate(other.length(), other.device(), other.bytes_.get());
}

ByteBuffer::ByteBuffer(ByteBuffer&& other) noexcept
    : bytes_(std::move(other.bytes_)), borrowed_(std::exchange(other.borrowed_, false)) {}

ByteBuffer& ByteBuffer::operator=(const ByteBuffer& other) {
  if (this != &other) *this = ByteBuffer(other);
  return *this;
}

ByteBuffer& ByteBuffer::operator=(ByteBuffer&& other) noexcept {
  ByteBuffer taken(std::move(other));
  std::swap(bytes_, taken.bytes_);
  std::swap(borrowed_, taken.borrowed_);
  return *this;
}

void ByteBuffer::resize(std::size_t length) {
  if (length <= this->length()) return;
  if (borrowed_) {
    fail(ErrorCode::invalid_argument, "cannot grow ", this->length(), " borrowed bytes to ", length,
         "; reset the ByteBuffer to larger memory, or assign it one that owns its bytes");
  }
  bytes_ = allocate(length, device(), bytes_.get());
}

void ByteBuffer::reset(void* data, std::size_t length, const Device& device) {
  if (!borrowed_ && device == this->device() && points_into(data, bytes_.get())) {
    fail(ErrorCode::invalid_argument, "a ByteBuffer cannot borrow from the ", this->length(),
         " bytes that it owns, since reset frees them");
  }
  *this = ByteBuffer(data, length, device);
}

void* ByteBuffer::data() const { return empty() ? nullptr : pointer_to(*bytes_); }

std::size_t ByteBuffer::length() const {
  return bytes_ ? bytes_->get_tensor()->get_data_size() : 0;
}

Device ByteBuffer::device() const { return bytes_ ? bytes_->get_device() : Device::open("cpu"); }

std::unique_ptr<TensorBuffer> ByteBuffer::view() const { return view(desc_of(length())); }

std::unique_ptr<TensorBuffer> ByteBuffer::view(const TensorDesc& desc) const {
  return bytes_ ? bytes_->view(desc) : allocate(0, device())->view(desc);
}

}  // namespace tbuf
