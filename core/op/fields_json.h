// Fields as pipeline files hold them.
#pragma once

#include <filesystem>

#include "core/base/json.h"
#include "tbuf/run/fields.h"

namespace tbuf::detail {

// The limits of a pipeline file, and of saved fields.
inline constexpr std::size_t max_document_size = 16 << 20;
inline constexpr std::size_t max_document_values = 250'000;

Json parse_document(std::string_view text, std::string_view what);
/// Refuses what `parse_document` would.
std::string dump_document(const Json& document, std::string_view what);

/// Refuses anything but an object whose keys are among these.
void require_object(const Json& value, std::string_view what, const std::vector<std::string>& keys);
const std::string& require_string(const Json& value, std::string_view what);
const Json& require_member(const Json& object, const char* key, std::string_view what);

/// The files that they name are relative to `folder`.
Fields fields_from_json(const Json& object, const std::filesystem::path& folder);
Json fields_to_json(const Fields& fields);

}  // namespace tbuf::detail
