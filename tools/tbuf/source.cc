#include "tools/tbuf/commands.h"
#include "tools/tbuf/output.h"

namespace tbuf::command {

TensorFile open_source(const Source& source) {
  const LoadOptions& options = source.options;
  std::optional<FileFormat> format;
  try {
    format = file_format(source.path);
  } catch (const Error&) {
    if (!options.shape) throw;
  }
  const bool is_raw = format.value_or(FileFormat::raw) == FileFormat::raw;
  if (is_raw && !(options.shape && options.dtype)) {
    throw UsageError(
        concat(quote(source.path), " is raw binary, so give its --shape and --input-dtype"));
  }
  if (!is_raw && options.shape) {
    throw UsageError(
        concat("--shape is for raw binary, and ", quote(source.path), " states its own"));
  }
  return TensorFile(source.path, options);
}

}  // namespace tbuf::command
