#include "core/io/formats.h"

#include <algorithm>

namespace tbuf {
namespace {

std::optional<FileFormat> format_by_extension(const std::filesystem::path& path) {
  const std::string extension = to_lower(path.extension().string());
  if (extension == ".npy") return FileFormat::npy;
  if (extension == ".npz") return FileFormat::npz;
  if (extension == ".safetensors") return FileFormat::safetensors;
  if (extension == ".pb") return FileFormat::tensor_proto;
  if (extension == ".tensor") return FileFormat::nv_tensor;
  if (extension == ".bin" || extension == ".raw") return FileFormat::raw;
  return std::nullopt;
}

std::optional<FileFormat> format_by_signature(const ByteSource& file) {
  if (has_npy_signature(file)) return FileFormat::npy;
  if (has_nv_tensor_signature(file)) return FileFormat::nv_tensor;
  if (has_npz_signature(file)) return FileFormat::npz;
  if (has_safetensors_signature(file)) return FileFormat::safetensors;
  return std::nullopt;
}

/// Whether the options describe every byte of the file, which leaves no room for a header.
bool is_all_elements(const ByteSource& file, const LoadOptions& options) {
  if (!options.dtype || !options.shape) return false;
  const TensorDesc desc("", *options.shape, *options.dtype);
  return !desc.is_dynamic() && desc.get_data_size() == file.size();
}

FileFormat choose_format(const InputFile& file, const LoadOptions& options) {
  const std::optional<FileFormat> named = format_by_extension(file.path());
  if (const std::optional<FileFormat> shown = format_by_signature(file)) {
    // Raw elements may begin with any bytes.
    return named == FileFormat::raw && is_all_elements(file, options) ? *named : *shown;
  }
  // These two may lack a signature, so only their names say that they have a header.
  if (named == FileFormat::tensor_proto || named == FileFormat::npz) return *named;
  // A damaged header must not pass for elements.
  const bool promises_header = named == FileFormat::npy || named == FileFormat::safetensors;
  if (promises_header && !is_all_elements(file, options)) return *named;
  return options.shape ? FileFormat::raw : file_format(file.path());
}

Contents read_headers(const std::shared_ptr<const InputFile>& file, const LoadOptions& options) {
  const auto alone = [&](StoredTensor stored) {
    if (stored.name.empty()) stored.name = options.tensor.value_or(file->path().stem().string());
    return Contents{.tensors = {std::move(stored)}};
  };
  switch (choose_format(*file, options)) {
    case FileFormat::safetensors:
      return read_safetensors_header(*file);
    case FileFormat::npz:
      return read_npz_headers(file, options.dtype);
    case FileFormat::npy:
      return alone(read_npy_header(*file, options.dtype));
    case FileFormat::nv_tensor:
      return alone(read_nv_tensor_header(*file));
    case FileFormat::tensor_proto:
      return alone(read_tensor_proto_header(*file));
    case FileFormat::raw:
      break;
  }
  return alone(infer_raw_header(*file, options));
}

}  // namespace

FileFormat file_format(const std::filesystem::path& path) {
  if (const std::optional<FileFormat> format = format_by_extension(path)) return *format;
  fail(ErrorCode::invalid_argument, "the extension of ", quote(path.string()),
       " names no format; use .npy, .npz, .safetensors, .pb, .tensor, or .bin or .raw for raw "
       "binary");
}

Contents read_contents(const std::filesystem::path& path, const LoadOptions& options) {
  const auto file = std::make_shared<const InputFile>(path);
  Contents contents = read_headers(file, options);
  for (StoredTensor& stored : contents.tensors) {
    if (!stored.bytes) stored.bytes = file;
  }
  return contents;
}

}  // namespace tbuf
