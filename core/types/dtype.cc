#include "tbuf/types/dtype.h"

#include <vector>

#include "core/base/text.h"

namespace tbuf {

std::string to_string(DType dtype) {
  const auto code = static_cast<tbuf_dtype>(dtype);
  const char* name = plugin::dtype_name(code);
  return name != nullptr ? name : concat("dtype ", code);
}

DType parse_dtype(std::string_view name) {
  const std::string wanted = to_lower(trim(name));
  if (wanted == "boolean") return DType::boolean;
  std::vector<std::string_view> known;
  for (tbuf_dtype code = TBUF_BOOLEAN; plugin::dtype_name(code) != nullptr; ++code) {
    if (wanted == known.emplace_back(plugin::dtype_name(code))) return static_cast<DType>(code);
  }
  fail(ErrorCode::invalid_argument, "unknown dtype ", quote(name), "; the dtypes are ",
       join(known));
}

}  // namespace tbuf
