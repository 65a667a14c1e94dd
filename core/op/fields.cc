#include "tbuf/run/fields.h"

#include "core/base/text.h"
#include "core/op/field_table.h"

namespace tbuf {

const Fields::Field* Fields::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(fields_, name, {}, &Field::name);
  return found != fields_.end() && found->name == name ? &*found : nullptr;
}

bool Fields::has(std::string_view name) const { return find(name) != nullptr; }

std::vector<std::string> Fields::names() const {
  std::vector<std::string> all;
  std::ranges::transform(fields_, std::back_inserter(all), &Field::name);
  return all;
}

std::string Fields::text(std::string_view name) const {
  const std::span<const char> letters = values<char>(name);
  return {letters.begin(), letters.end()};
}

Fields& Fields::store(const std::string& name, tbuf_field_type type,
                      std::span<const std::byte> bytes) {
  if (name.empty() || name.find('\0') != std::string::npos) {
    fail(ErrorCode::invalid_argument, quote(name), " cannot name a field");
  }
  if (bytes.size() % detail::element_size(type) != 0) {
    fail(ErrorCode::invalid_argument, "field ", quote(name), ": ", bytes.size(),
         " bytes are not a whole number of ", plugin::field_type_name(type), " values");
  }
  if (type == TBUF_BOOLEAN && std::ranges::any_of(bytes, [](auto b) { return b > std::byte{1}; })) {
    fail(ErrorCode::invalid_argument, "field ", quote(name), ": a bool must be 0 or 1");
  }
  Field field{name, type, {bytes.begin(), bytes.end()}};
  const auto place = std::ranges::lower_bound(fields_, name, {}, &Field::name);
  if (place != fields_.end() && place->name == name) {
    *place = std::move(field);
  } else {
    fields_.insert(place, std::move(field));
  }
  return *this;
}

std::span<const std::byte> Fields::load(std::string_view name, tbuf_field_type type,
                                        bool single) const {
  const Field* field = find(name);
  if (field == nullptr) {
    fail(ErrorCode::invalid_argument, "there is no field ", quote(name),
         "; the fields are: ", quote_all(names()));
  }
  if (field->type != type) {
    fail(ErrorCode::invalid_argument, "field ", quote(name), " holds ",
         plugin::field_type_name(field->type), ", not ", plugin::field_type_name(type));
  }
  const std::size_t count = field->bytes.size() / detail::element_size(type);
  if (single && count != 1) {
    fail(ErrorCode::invalid_argument, "field ", quote(name), " holds ", count, " values, not 1");
  }
  return field->bytes;
}

namespace detail {

FieldTable::FieldTable(const Fields& fields) {
  entries_.reserve(fields.fields_.size());
  for (const auto& [name, type, bytes] : fields.fields_) {
    entries_.push_back(
        {sizeof(tbuf_field), name.c_str(), type, bytes.data(), bytes.size() / element_size(type)});
    pointers_.push_back(&entries_.back());
  }
}

std::size_t element_size(tbuf_field_type type) {
  if (type == TBUF_FIELD_STRING || type == TBUF_FIELD_BYTES) return 1;
  const int bits = plugin::dtype_bits(type);
  if (bits < 8) {
    fail(ErrorCode::invalid_argument, "a field cannot have the type ",
         plugin::field_type_name(type));
  }
  return bits / 8;
}

}  // namespace detail
}  // namespace tbuf
