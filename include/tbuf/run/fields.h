#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tbuf/abi/field_adapter.h"

namespace tbuf {

namespace detail {
class FieldTable;
}

/// An op's parameters: named arrays of one number type, strings, or opaque bytes.
class TBUF_API Fields {
 public:
  /// Takes one number, a string, or a contiguous range of numbers or of std::byte.
  template <class Value>
  Fields& set(const std::string& name, const Value& value) {
    if constexpr (std::is_arithmetic_v<Value>) {
      return set(name, std::span(&value, 1));
    } else if constexpr (std::is_convertible_v<const Value&, std::string_view>) {
      const std::string_view text = value;
      return store(name, TBUF_FIELD_STRING, std::as_bytes(std::span(text)));
    } else {
      return store(name, plugin::field_type<std::ranges::range_value_t<Value>>(),
                   std::as_bytes(std::span(value)));
    }
  }

  bool has(std::string_view name) const;
  /// Sorted.
  std::vector<std::string> names() const;

  /// The field must hold exactly this type. The result is good until the field is set again.
  template <class T>
  std::span<const T> values(std::string_view name) const {
    const std::span<const std::byte> bytes = load(name, plugin::field_type<T>(), false);
    return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
  }

  template <class T>
  T value(std::string_view name) const {
    return *reinterpret_cast<const T*>(load(name, plugin::field_type<T>(), true).data());
  }

  std::string text(std::string_view name) const;

  /// Keeps every type and every bit. The format is that of "fields" in a pipeline file.
  std::string to_json() const;
  static Fields from_json(std::string_view json);

  friend bool operator==(const Fields&, const Fields&) = default;

 private:
  friend class detail::FieldTable;

  struct Field {
    std::string name;
    tbuf_field_type type;
    std::vector<std::byte> bytes;

    friend bool operator==(const Field&, const Field&) = default;
  };

  Fields& store(const std::string& name, tbuf_field_type type, std::span<const std::byte> bytes);
  TBUF_LOCAL const Field* find(std::string_view name) const;
  std::span<const std::byte> load(std::string_view name, tbuf_field_type type, bool single) const;

  std::vector<Field> fields_;
};

}  // namespace tbuf
