#include "tools/tbuf/pieces.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "tools/tbuf/commands.h"

namespace tbuf::command {
namespace {

constexpr std::size_t piece_bits = std::size_t{8} * (32 << 20);

/// Counts the leading axes that stay where they are, and along which every element is treated
/// alike. A conversion can be cut along those, into rows.
std::size_t count_row_axes(const TensorConversion& conversion) {
  const auto& [from, to, options] = conversion;
  const bool by_channel =
      options.reverse_channels || options.mean.size() > 1 || options.stddev.size() > 1;
  const std::size_t rank = from.get_shape().size();
  const auto has_scales_along = [&](const TensorDesc& desc, std::size_t axis) {
    const Quantization& quantization = desc.get_quantization();
    return quantization.scales().size() > 1 && (*quantization.axis() + rank) % rank == axis;
  };
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (has_scales_along(from, axis) || has_scales_along(to, axis)) return axis;
    if (from.get_layout().empty()) continue;
    const char letter = from.get_layout()[axis];
    if (letter != to.get_layout()[axis] || (letter == 'C' && by_channel)) return axis;
  }
  return rank;
}

class PieceConverter {
 public:
  PieceConverter(const TensorFile& file, const TensorConversion& conversion, const Device& device,
                 ProgressBar& progress)
      : file_(file),
        conversion_(conversion),
        device_(device),
        progress_(progress),
        row_axes_(count_row_axes(conversion)) {
    const auto row = std::span(conversion.from.get_shape()).subspan(row_axes_);
    row_size_ = std::accumulate(row.begin(), row.end(), std::size_t{1}, std::multiplies());
    progress.expect(conversion.from.get_data_size());
  }

  std::shared_ptr<TensorBuffer> operator()(std::size_t first) {
    const auto& [from, to, options] = conversion_;
    const std::size_t rows =
        std::min(rows_in_piece(), (from.get_element_num() - first) / row_size_);
    auto piece = view_of(input_, with_rows(from, rows));
    file_.read(from.get_name(), *piece, first);
    progress_.advance(piece->get_tensor()->get_data_size());
    if (from == to && !normalizes(options) && !options.reverse_channels) {
      return piece;
    }
    auto converted = view_of(output_, with_rows(to, rows));
    TensorBuffer::copy_tensor_buffer(piece.get(), converted.get(), options);
    return converted;
  }

 private:
  std::size_t rows_in_piece() const {
    const auto [narrow, wide] = std::minmax(
        {bit_width(conversion_.from.get_dtype()), bit_width(conversion_.to.get_dtype())});
    const std::size_t rows = std::max<std::size_t>(piece_bits / wide / row_size_, 1);
    // A piece may not end inside a byte.
    return rows + (narrow == 4 ? rows * row_size_ % 2 : 0);
  }

  TensorDesc with_rows(const TensorDesc& desc, std::size_t rows) const {
    if (rows * row_size_ == desc.get_element_num()) return desc;
    std::vector<std::int64_t> shape = desc.get_shape();
    std::fill_n(shape.begin(), row_axes_, 1);
    shape.front() = static_cast<std::int64_t>(rows);
    return desc.with_shape(shape);
  }

  /// The first piece is the largest, so its memory serves them all.
  std::unique_ptr<TensorBuffer> view_of(std::shared_ptr<TensorBuffer>& memory,
                                        const TensorDesc& desc) const {
    if (!memory) memory = TensorBuffer::create(desc, device_, MemoryKind::device);
    return memory->view(desc);
  }

  TensorFile file_;
  TensorConversion conversion_;
  Device device_;
  ProgressBar& progress_;
  std::size_t row_axes_;
  std::size_t row_size_;  ///< In elements.
  std::shared_ptr<TensorBuffer> input_;
  std::shared_ptr<TensorBuffer> output_;
};

}  // namespace

TensorFileWriter::Pieces converted_pieces(const TensorFile& file,
                                          const TensorConversion& conversion, const Device& device,
                                          ProgressBar& progress) {
  return PieceConverter(file, conversion, device, progress);
}

}  // namespace tbuf::command
