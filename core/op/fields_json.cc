#include "core/op/fields_json.h"

#include <boost/algorithm/hex.hpp>
#include <cmath>

#include "core/base/failure_context.h"
#include "core/op/field_table.h"
#include "tbuf/io/tensor_file.h"

namespace tbuf::detail {
namespace {

namespace fs = std::filesystem;

// A longer list is saved in hexadecimal, which is shorter and counts as one value.
constexpr std::size_t longest_list = 256;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(ErrorCode::invalid_argument, parts...);
}

std::string shown(const Json& value) {
  return value.is_structured() ? concat("an ", value.type_name()) : quote(value.dump());
}

template <class T>
T number_as(const Json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.is_boolean()) return value.get<bool>();
  } else if constexpr (std::is_floating_point_v<T>) {
    if (value.is_number() && std::abs(value.get<double>()) <= std::numeric_limits<T>::max()) {
      return value.get<T>();
    }
  } else if (value.is_number_unsigned()
                 ? std::in_range<T>(value.get<std::uint64_t>())
                 : value.is_number_integer() && std::in_range<T>(value.get<std::int64_t>())) {
    return value.get<T>();
  }
  refuse(shown(value), " is not a value of type ",
         plugin::field_type_name(plugin::field_type<T>()));
}

void store_numbers(Fields& fields, const std::string& name, tbuf_field_type type,
                   const Json& values) {
  if (values.is_object() || values.is_null()) refuse(shown(values), " is not a number or a list");
  std::vector<std::byte> bytes;
  const bool has_numbers = plugin::visit_number_type(type, [&]<class T>(T) {
    for (const Json& value : values) {  // A lone number is a range of one.
      const T number = number_as<T>(value);
      std::ranges::copy(std::as_bytes(std::span(&number, 1)), std::back_inserter(bytes));
    }
  });
  if (!has_numbers) refuse("give ", plugin::field_type_name(type), " as \"hex\" or a \"file\"");
  FieldTable::store(fields, name, type, bytes);
}

tbuf_field_type plain_type(const Json& values) {
  const auto any = [&](auto holds) { return std::any_of(values.begin(), values.end(), holds); };
  if (any([](const Json& value) { return value.is_number_float(); })) return TBUF_FLOAT64;
  return any([](const Json& value) { return value.is_boolean(); }) ? TBUF_BOOLEAN : TBUF_INT64;
}

void store_typed(Fields& fields, const std::string& name, const Json& object) {
  const std::string type_name = to_lower(trim(require_string(object["type"], "\"type\"")));
  const tbuf_field_type type = type_name == "string"  ? TBUF_FIELD_STRING
                               : type_name == "bytes" ? TBUF_FIELD_BYTES
                                                      : static_cast<int>(parse_dtype(type_name));
  if (!object.contains("hex")) {
    require_object(object, "it", {"type", "values"});
    return store_numbers(fields, name, type, require_member(object, "values", "it"));
  }
  require_object(object, "it", {"type", "hex"});
  try {
    const std::string bytes = boost::algorithm::unhex(require_string(object["hex"], "\"hex\""));
    FieldTable::store(fields, name, type, std::as_bytes(std::span(bytes)));
  } catch (const boost::algorithm::hex_decode_error&) {
    refuse("\"hex\" must hold pairs of hexadecimal digits");
  }
}

fs::path path_in(const fs::path& folder, const Json& value, std::string_view what) {
  const std::string& path = require_string(value, what);
  if (path.empty() || path.find('\0') != std::string::npos) refuse(quote(path), " is not a path");
  return folder / path;
}

void store_file(Fields& fields, const std::string& name, const Json& object,
                const fs::path& folder) {
  require_object(object, "it", {"file", "tensor"});
  LoadOptions options;
  if (object.contains("tensor")) options.tensor = require_string(object["tensor"], "\"tensor\"");
  const auto tensor =
      load(path_in(folder, object["file"], "\"file\""), Device::open("cpu"), options);
  FieldTable::store(fields, name, static_cast<tbuf_field_type>(tensor->get_tensor()->get_dtype()),
                    tensor->read<std::byte>());
}

void store_field(Fields& fields, const std::string& name, const Json& value,
                 const fs::path& folder) {
  if (value.is_string()) {
    fields.set(name, value.get_ref<const std::string&>());
  } else if (value.is_null()) {
    refuse("it is null; give a string, a number or a list of numbers, or leave it out");
  } else if (!value.is_object()) {
    store_numbers(fields, name, plain_type(value), value);
  } else if (value.contains("type")) {
    store_typed(fields, name, value);
  } else if (value.contains("file")) {
    store_file(fields, name, value, folder);
  } else if (value.contains("path")) {
    require_object(value, "it", {"path"});
    fields.set(name, fs::absolute(path_in(folder, value["path"], "\"path\"")).string());
  } else {
    refuse(R"(an object needs one of "type", "file" and "path")");
  }
}

bool is_utf8(const Json& text) {
  return text.dump(-1, ' ', false, Json::error_handler_t::ignore) ==
         text.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// The most readable form that keeps every bit.
Json field_to_json(const tbuf_field& field) {
  const std::string_view bytes(static_cast<const char*>(field.data), bytes_of(field).size());
  if (Json text = bytes; field.type == TBUF_FIELD_STRING && is_utf8(text)) return text;

  Json values = Json::array();
  plugin::visit_number_type(field.type, [&]<class T>(T) {
    if (field.count > longest_list) return;
    for (const T number : std::span(static_cast<const T*>(field.data), field.count)) {
      if (std::isfinite(static_cast<double>(number))) values.push_back(number);
    }
  });
  const char* type = plugin::field_type_name(field.type);
  if (values.empty() || values.size() != field.count) {
    return {{"type", type}, {"hex", boost::algorithm::hex_lower(std::string(bytes))}};
  }
  if (field.count == 1) values = Json(values[0]);
  return plain_type(values) == field.type ? values : Json{{"type", type}, {"values", values}};
}

}  // namespace

Json parse_document(std::string_view text, std::string_view what) {
  if (text.size() > max_document_size) {
    refuse(what, " takes ", text.size(), " bytes, and the limit is ", max_document_size,
           R"(; keep large fields in files of their own, as {"file": "weights.npy"})");
  }
  return parse_json(text, what, max_document_values);
}

std::string dump_document(const Json& document, std::string_view what) {
  if (!is_utf8(document)) refuse(what, " has a name that is not UTF-8, which JSON cannot hold");
  std::string text = document.dump(2) + "\n";
  parse_document(text, what);
  return text;
}

void require_object(const Json& value, std::string_view what,
                    const std::vector<std::string>& keys) {
  if (!value.is_object()) refuse(what, " must be an object, not ", shown(value));
  for (const auto& member : value.items()) {
    if (std::ranges::find(keys, member.key()) != keys.end()) continue;
    refuse(what, " cannot have the key ", quote(member.key()), "; it takes ", join(keys));
  }
}

const std::string& require_string(const Json& value, std::string_view what) {
  if (!value.is_string()) refuse(what, " must be a string, not ", shown(value));
  return value.get_ref<const std::string&>();
}

const Json& require_member(const Json& object, const char* key, std::string_view what) {
  if (!object.contains(key)) refuse(what, " needs the key \"", key, "\"");
  return object[key];
}

Fields fields_from_json(const Json& object, const fs::path& folder) {
  if (!object.is_object()) refuse("expected an object, not ", shown(object));
  Fields fields;
  for (const auto& member : object.items()) {
    with_context([&] { store_field(fields, member.key(), member.value(), folder); },
                 [&] { return "field " + quote(member.key()); });
  }
  return fields;
}

Json fields_to_json(const Fields& fields) {
  Json object = Json::object();
  const FieldTable table(fields);
  for (const tbuf_field* field : table.entries()) object[field->name] = field_to_json(*field);
  return object;
}

}  // namespace tbuf::detail

namespace tbuf {

std::string Fields::to_json() const {
  return detail::dump_document(detail::fields_to_json(*this), "the list of fields");
}

Fields Fields::from_json(std::string_view json) {
  return detail::fields_from_json(detail::parse_document(json, "the list of fields"), {});
}

}  // namespace tbuf
