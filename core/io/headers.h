// The header of each file format: reading one, and making one.
#pragma once

#include <map>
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
  std::optional<DType> dtype{};               ///< Empty for one that this library lacks,
  std::string foreign_dtype{};                ///< which the file then calls this.
  std::shared_ptr<const ByteSource> bytes{};  ///< What holds its data, if not the file.
  std::uint64_t offset = 0;                   ///< Where its data begins there,
  std::uint64_t size = 0;                     ///< and how many bytes it has.
  bool big_endian = false;
  bool column_major = false;
  bool unpacked = false;           ///< Each 4-bit element has a byte to itself.
  std::optional<Error> failure{};  ///< Why its own header cannot be read, in an archive.
};

using Metadata = std::map<std::string, std::string>;

/// What the headers say of a file.
struct Contents {
  std::vector<StoredTensor> tensors{};
  Metadata metadata{};
  bool compressed = false;
};

// These say whether a file's first bytes show that it has the format.
bool has_npy_signature(const ByteSource& file);
bool has_npz_signature(const ByteSource& file);
bool has_nv_tensor_signature(const ByteSource& file);
bool has_safetensors_signature(const ByteSource& file);

// These check the header alone. `describe` checks a tensor's shape against its size.
StoredTensor read_npy_header(const ByteSource& file, std::optional<DType> opaque_dtype);
StoredTensor read_nv_tensor_header(const ByteSource& file);
StoredTensor read_tensor_proto_header(const ByteSource& file);
Contents read_safetensors_header(const ByteSource& file);
Contents read_npz_headers(std::shared_ptr<const ByteSource> file,
                          std::optional<DType> opaque_dtype);
/// What a raw file's header would have said.
StoredTensor infer_raw_header(const InputFile& file, const LoadOptions& options);

TensorDesc describe(const StoredTensor& stored);

// The data follows the header directly, in the order given.
std::string make_npy_header(const TensorDesc& desc, std::string_view format = ".npy");
std::string make_npz_member_header(const TensorDesc& desc);
std::string make_tensor_proto_header(const TensorDesc& desc);
std::string make_nv_tensor_header(const TensorDesc& desc);
std::string make_safetensors_header(std::span<const TensorDesc> descs, const Metadata& metadata);

std::string npz_member_name(const TensorDesc& desc);
bool is_utf8(const std::string& text);

template <class Integer>
void append_little_endian(std::string& bytes, Integer value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

/// Throws that `format` cannot hold the tensor's dtype.
[[noreturn]] void refuse_dtype(std::string_view format, const TensorDesc& desc);

}  // namespace tbuf
