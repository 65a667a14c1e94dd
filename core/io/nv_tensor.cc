// NVIDIA's .tensor: a magic number, the rank, a dtype code and the sizes, each an int32.
#include <algorithm>
#include <array>
#include <utility>

#include "core/io/headers.h"

namespace tbuf {
namespace {

constexpr std::int32_t nv_magic = 0x33ff1101;
constexpr std::int32_t max_stored_rank = 16;
constexpr std::int32_t max_dtype_code = 255;

/// A dtype's code is its place here, counted from 1.
constexpr std::array dtypes{DType::int32,  DType::float16, DType::float32, DType::int64,
                            DType::uint64, DType::uint32,  DType::int8,    DType::uint8,
                            DType::uint16, DType::int16};

}  // namespace

bool has_nv_tensor_signature(const ByteSource& file) {
  // The magic number alone is also a float32 that raw data may well begin with.
  using Start = std::array<std::int32_t, 3>;
  if (file.size() < sizeof(Start)) return false;
  const auto [number, rank, code] = file.read_integer<Start>(0, "header");
  return number == nv_magic && rank >= 0 && rank <= max_stored_rank && code >= 1 &&
         code <= max_dtype_code;
}

StoredTensor read_nv_tensor_header(const ByteSource& file) {
  StoredTensor stored;
  const auto next_word = [&] {
    const std::uint64_t offset = std::exchange(stored.offset, stored.offset + sizeof nv_magic);
    return file.read_integer<std::int32_t>(offset, "header");
  };
  if (next_word() != nv_magic) {
    file.refuse("is not a .tensor file: it does not begin with the magic number ", Hex{nv_magic});
  }
  const std::int32_t rank = next_word();
  if (rank < 0 || rank > max_stored_rank) file.refuse("is inconsistent: its rank is ", rank);
  const std::int32_t code = next_word();
  stored.foreign_dtype = concat("code ", code);
  if (code >= 1 && std::cmp_less_equal(code, dtypes.size())) stored.dtype = dtypes[code - 1];
  while (std::ssize(stored.shape) < rank) {
    if (stored.shape.emplace_back(next_word()) < 0) {
      file.refuse("is inconsistent: its shape has the negative size ", stored.shape.back());
    }
  }
  stored.size = file.size() - stored.offset;
  return stored;
}

std::string make_nv_tensor_header(const TensorDesc& desc) {
  const auto* type = std::ranges::find(dtypes, desc.get_dtype());
  if (type == dtypes.end()) refuse_dtype(".tensor", desc);
  std::string header;
  append_little_endian(header, nv_magic);
  append_little_endian(header, static_cast<std::int32_t>(desc.get_shape().size()));
  append_little_endian(header, static_cast<std::int32_t>(type - dtypes.begin() + 1));
  for (const std::int64_t size : desc.get_shape()) {
    if (!std::in_range<std::int32_t>(size)) {
      fail(ErrorCode::unsupported, ".tensor cannot hold ", desc.to_string(),
           ": its sizes have 32 bits; save it as .npy or .safetensors");
    }
    append_little_endian(header, static_cast<std::int32_t>(size));
  }
  return header;
}

}  // namespace tbuf
