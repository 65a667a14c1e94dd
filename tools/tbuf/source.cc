#include "tools/tbuf/commands.h"
#include "tools/tbuf/output.h"

namespace tbuf::command {

std::optional<FileFormat> format_named_by(const std::string& path) {
  try {
    return file_format(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

TensorFile open_source(const Source& source) {
  const LoadOptions& options = source.options;
  const std::optional<FileFormat> format = format_named_by(source.path);
  if (options.shape && format.value_or(FileFormat::raw) != FileFormat::raw) {
    throw UsageError(
        concat("--shape is for raw binary, and ", quote(source.path), " states its own"));
  }
  try {
    return TensorFile(source.path, options);
  } catch (const Error& error) {
    const bool is_raw = format == FileFormat::raw || options.shape;
    if (error.code() != ErrorCode::invalid_argument || !is_raw ||
        (options.shape && options.dtype)) {
      throw;
    }
    throw UsageError(
        concat(quote(source.path), " is raw binary, so give its --shape and --input-dtype"));
  }
}

}  // namespace tbuf::command
