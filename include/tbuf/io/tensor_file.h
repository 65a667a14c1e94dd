#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tbuf/buffer/tensor_buffer.h"

namespace tbuf {

/// Each holds a dtype, a shape and plain elements; none holds a layout or a quantisation.
enum class FileFormat : std::int32_t {
  npy,          ///< .npy
  safetensors,  ///< .safetensors
  nv_tensor,    ///< .tensor
  raw,          ///< .bin or .raw: little-endian elements in row-major order, with no header.
};

/// The format that the path's extension picks, in any case. Throws if it picks none.
TBUF_API FileFormat file_format(const std::filesystem::path& path);

struct LoadOptions {
  /// Which one, of a file that holds several. In a format with no names, the name to give it.
  std::optional<std::string> tensor{};
  /// For a file that does not say. If it does, the two must agree. Nothing is converted.
  std::optional<DType> dtype{};
  /// Reads the file as raw, whatever its name. One size may be -1, and is then inferred.
  std::optional<std::vector<std::int64_t>> shape{};
  MemoryKind kind = MemoryKind::shared;
};

/// Streams a tensor into new memory on the device. Where nothing names it, it takes the file's
/// name without the extension.
TBUF_API std::unique_ptr<TensorBuffer> load(const std::filesystem::path& path, const Device& device,
                                            const LoadOptions& options = {});

/// Replaces the file whole, or not at all.
TBUF_API void save(const std::filesystem::path& path, TensorBuffer& buffer);

/// Replaces no file until all are written. Tensors may share a .safetensors path.
TBUF_API void save(const std::vector<std::pair<std::filesystem::path, TensorBuffer*>>& tensors);

/// An open file whose header has been checked, for looking before loading or for loading many
/// tensors. Copies share it. Thread-safe.
class TBUF_API TensorFile {
 public:
  explicit TensorFile(const std::filesystem::path& path, const LoadOptions& options = {});

  TensorFile(const TensorFile&) = default;
  TensorFile& operator=(const TensorFile&) = default;

  /// In the order of their data. Only `options.tensor`, if that was given.
  const std::vector<std::string>& names() const;

  /// Throws `unsupported` for a tensor whose dtype or rank this library lacks.
  TensorDesc describe(const std::string& name) const;
  std::unique_ptr<TensorBuffer> load(const std::string& name, const Device& device) const;

 private:
  struct State;

  std::shared_ptr<const State> state_;
};

}  // namespace tbuf
