#include "core/io/chunks.h"

#include <algorithm>
#include <utility>

#include "core/base/text.h"

namespace tbuf {
namespace {

class ChunkMaker {
 public:
  ChunkMaker(std::string header, const TensorDesc& desc, TensorFileWriter::Pieces pieces)
      : header_(std::move(header)), desc_(desc), pieces_(std::move(pieces)) {}

  std::span<const std::byte> operator()() {
    if (!std::exchange(began_, true) && !header_.empty()) return std::as_bytes(std::span(header_));
    if (!piece_ && next_element_ == desc_.get_element_num()) {
      // A file may have thousands of tensors, so each lets go of its memory as it ends.
      pieces_ = nullptr;
      chunk_ = std::vector<std::byte>();
      return {};
    }
    if (!piece_) take_piece();

    const std::size_t piece_size = piece_->get_tensor()->get_data_size();
    chunk_.resize(std::min(piece_size - piece_offset_, chunk_size));
    piece_->copy_to_host(0, chunk_.data(), chunk_.size(), piece_offset_);
    piece_offset_ += chunk_.size();
    if (piece_offset_ == piece_size) {
      if (ends_inside_a_byte()) chunk_.back() &= std::byte{15};
      piece_.reset();
    }
    return chunk_;
  }

 private:
  bool ends_inside_a_byte() const { return next_element_ * bit_width(desc_.get_dtype()) % 8 != 0; }

  void take_piece() {
    piece_ = pieces_(next_element_);
    piece_offset_ = 0;
    const std::size_t left = desc_.get_element_num() - next_element_;
    const TensorDesc* given = piece_ ? piece_->get_tensor() : nullptr;
    if (given == nullptr || given->get_dtype() != desc_.get_dtype() ||
        given->get_element_num() == 0 || given->get_element_num() > left) {
      fail(ErrorCode::invalid_argument, "the next piece of ", desc_.to_string(),
           " must have its dtype and from 1 to ", left, " elements, but it is ",
           given != nullptr ? given->to_string() : "null");
    }
    next_element_ += given->get_element_num();
    if (ends_inside_a_byte() && given->get_element_num() < left) {
      fail(ErrorCode::invalid_argument, "only the last piece of ", desc_.to_string(),
           " may end inside a byte");
    }
    if (given->get_format() != Format::linear) {
      auto linear = TensorBuffer::create(given->with_format(Format::linear), Device::open("cpu"));
      TensorBuffer::copy_tensor_buffer(piece_.get(), linear.get());
      piece_ = std::move(linear);
    }
  }

  std::string header_;
  TensorDesc desc_;
  TensorFileWriter::Pieces pieces_;
  bool began_ = false;
  std::size_t next_element_ = 0;  ///< The first after the piece.
  std::shared_ptr<TensorBuffer> piece_;
  std::size_t piece_offset_ = 0;
  std::vector<std::byte> chunk_;
};

}  // namespace

Chunks chunks_of(std::string header, const TensorDesc& desc, TensorFileWriter::Pieces pieces) {
  return ChunkMaker(std::move(header), desc, std::move(pieces));
}

}  // namespace tbuf
