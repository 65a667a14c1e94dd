// The header of each file format: reading one, and making one.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/io/file.h"
#include "tbuf/io/tensor_file.h"

namespace tbuf {

/// What a header says of one tensor.
struct StoredTensor {
  std::string name{};
  std::vector<std::int64_t> shape{};
  std::optional<DType> dtype{};  ///< Empty for one that this library lacks,
  std::string foreign_dtype{};   ///< which the file then calls this.
  std::uint64_t offset = 0;      ///< Where its data begins in the file,
  std::uint64_t size = 0;        ///< and the bytes that the file has for it.
  bool big_endian = false;
  bool column_major = false;
  bool unpacked = false;  ///< Each 4-bit element has a byte to itself.
};

// These check the header alone. `describe` checks a tensor's shape against its size.
StoredTensor read_npy_header(const InputFile& file, std::optional<DType> opaque_dtype);
StoredTensor read_nv_tensor_header(const InputFile& file);
std::vector<StoredTensor> read_safetensors_header(const InputFile& file);
/// What a raw file's header would have said.
StoredTensor infer_raw_header(const InputFile& file, const LoadOptions& options);

TensorDesc describe(const InputFile& file, const StoredTensor& stored);

// The data follows the header directly, in the order given.
std::string make_npy_header(const TensorDesc& desc);
std::string make_nv_tensor_header(const TensorDesc& desc);
std::string make_safetensors_header(std::span<const TensorDesc> descs);

template <class Integer>
void append_little_endian(std::string& bytes, Integer value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Throws that `format` cannot hold the tensor's dtype.
[[noreturn]] void refuse_dtype(std::string_view format, const TensorDesc& desc);

}  // namespace tbuf
