#pragma once

#include <string>
#include <vector>

#include "tbuf/abi/op.h"

namespace tbuf::detail {

inline constexpr const char* convert_op_name = "convert";
inline constexpr const char* preprocess_op_name = "preprocess";

/// The implementations of an op, the host's first. They live for ever. Loads the plugin of that
/// name, and the others only if that is not enough. Throws if there are none.
std::vector<const tbuf_op_creator*> find_op(const std::string& name, const std::string& version);

/// Whether `find_op` would find any. It loads the same plugins.
bool has_op(const std::string& name, const std::string& version);

}  // namespace tbuf::detail
