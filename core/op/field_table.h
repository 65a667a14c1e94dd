#pragma once

#include "tbuf/run/fields.h"

namespace tbuf::detail {

/// Fields as the ABI passes them. It borrows them.
class FieldTable {
 public:
  explicit FieldTable(const Fields& fields);
  FieldTable(const FieldTable&) = delete;
  FieldTable& operator=(const FieldTable&) = delete;

  std::span<const tbuf_field* const> entries() const { return pointers_; }
  plugin::FieldReader reader() const { return plugin::FieldReader(pointers_); }

  static void store(Fields& fields, const std::string& name, tbuf_field_type type,
                    std::span<const std::byte> bytes) {
    fields.store(name, type, bytes);
  }

 private:
  std::vector<tbuf_field> entries_;
  std::vector<const tbuf_field*> pointers_;
};

/// Throws for a type that no field can have.
std::size_t element_size(tbuf_field_type type);

inline std::span<const std::byte> bytes_of(const tbuf_field& field) {
  return {static_cast<const std::byte*>(field.data), field.count * element_size(field.type)};
}

}  // namespace tbuf::detail
