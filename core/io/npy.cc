// NumPy's format: a magic string, a version, a length, and a Python dictionary as text.
#include <algorithm>
#include <array>
#include <charconv>
#include <set>

#include "core/io/headers.h"

namespace tbuf {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::uint64_t max_header_size = 65535;
constexpr std::size_t data_alignment = 64;

struct TypeCode {
  std::string_view code;
  DType dtype;
};

constexpr auto type_codes = std::to_array<TypeCode>({
    {"b1", DType::boolean},
    {"i1", DType::int8},
    {"u1", DType::uint8},
    {"i2", DType::int16},
    {"u2", DType::uint16},
    {"i4", DType::int32},
    {"u4", DType::uint32},
    {"i8", DType::int64},
    {"u8", DType::uint64},
    {"f2", DType::float16},
    {"f4", DType::float32},
    {"f8", DType::float64},
});

/// Reads the few Python literals that a header holds.
class Literals {
 public:
  Literals(const ByteSource& file, std::string_view text) : file_(file), rest_(text) {}

  bool take(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse(quote(token));
  }

  void expect_end() {
    skip_spaces();
    if (!rest_.empty()) refuse("its end");
  }

  /// Calls `read_item` for each item of a list that may end with a comma.
  template <class Read>
  void items(std::string_view open, std::string_view close, const Read& read_item) {
    expect(open);
    while (!take(close)) {
      read_item();
      if (!take(",")) return expect(close);
    }
  }

  std::string text() {
    const char mark = take("\"") ? '"' : (expect("'"), '\'');
    const std::size_t end = rest_.find(mark);
    if (end == std::string_view::npos) refuse("the end of a string");
    std::string result(rest_.substr(0, end));
    rest_.remove_prefix(end + 1);
    return result;
  }

  bool truth() {
    if (take("True")) return true;
    if (!take("False")) refuse("True or False");
    return false;
  }

  std::int64_t size() {
    skip_spaces();
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc() || value < 0) refuse("a size from 0 to 2^63 - 1");
    rest_.remove_prefix(end - rest_.data());
    take("L");  // As Python 2 wrote it.
    return value;
  }

 private:
  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    file_.refuse("has a bad .npy header: expected ", expected, " at ",
                 quote(trim(rest_.substr(0, 24))));
  }

  const ByteSource& file_;
  std::string_view rest_;
};

/// NumPy has no codes for the types of ml_dtypes. It writes bfloat16 as '<V2', float8_e5m2 as
/// '<f1', and all the others alike as '<V1'.
void set_dtype(StoredTensor& stored, const ByteSource& file, const std::string& descr,
               std::optional<DType> opaque_dtype) {
  std::string_view code = descr;
  stored.foreign_dtype = descr;
  stored.big_endian = code.starts_with('>');
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const auto* known = std::ranges::find(type_codes, code, &TypeCode::code);
  if (known != type_codes.end()) {
    stored.dtype = known->dtype;
  } else if (code == "f1") {
    stored.dtype = DType::float8_e5m2;
  } else if (descr == "<V2" || descr == ">V2") {
    stored.dtype = DType::bfloat16;
  } else if (code == "V1" || code == "V2") {
    const int bytes = code.back() - '0';
    if (!opaque_dtype || (bit_width(*opaque_dtype) + 7) / 8 != bytes) {
      fail(ErrorCode::invalid_argument, file.label(), " holds opaque ", bytes, "-byte elements (",
           quote(descr), "); give their dtype, such as ",
           bytes == 1 ? "float8_e4m3fn or int4" : "bfloat16");
    }
    stored.dtype = opaque_dtype;
    stored.unpacked = bit_width(*opaque_dtype) == 4;
  }
}

/// Returns the dictionary's text, and sets where the data begins.
std::string read_dictionary(const ByteSource& file, std::uint64_t& data_offset) {
  if (!file.starts_with(magic.substr(0, file.size()))) {
    file.refuse("is not a .npy file: it does not begin with \\x93NUMPY");
  }
  const int major = file.read_integer<std::uint8_t>(6, "header");
  const int minor = file.read_integer<std::uint8_t>(7, "header");
  if (major < 1 || major > 3 || minor != 0) {
    file.refuse("is .npy version ", major, ".", minor, "; the versions are 1.0, 2.0 and 3.0");
  }
  const std::uint64_t size = major == 1 ? file.read_integer<std::uint16_t>(8, "header")
                                        : file.read_integer<std::uint32_t>(8, "header");
  if (size > max_header_size) {
    file.refuse("has a header of ", size, " bytes, and the limit is ", max_header_size);
  }
  const std::uint64_t offset = major == 1 ? 10 : 12;
  data_offset = offset + size;
  return file.read_text(offset, size, "header");
}

}  // namespace

bool has_npy_signature(const ByteSource& file) { return file.starts_with(magic); }

StoredTensor read_npy_header(const ByteSource& file, std::optional<DType> opaque_dtype) {
  StoredTensor stored;
  const std::string dictionary = read_dictionary(file, stored.offset);
  stored.size = file.size() - stored.offset;

  Literals literals(file, dictionary);
  std::set<std::string> missing{"descr", "fortran_order", "shape"};
  literals.items("{", "}", [&] {
    const std::string key = literals.text();
    if (missing.erase(key) == 0) {
      file.refuse("has a bad .npy header: the key ", quote(key), " is unknown or repeated");
    }
    literals.expect(":");
    if (key == "shape") {
      literals.items("(", ")", [&] { stored.shape.push_back(literals.size()); });
    } else if (key == "fortran_order") {
      stored.column_major = literals.truth();
    } else if (literals.take("[")) {
      fail(ErrorCode::unsupported, file.label(),
           " holds a structured array; save each of its fields as an array of its own");
    } else {
      set_dtype(stored, file, literals.text(), opaque_dtype);
    }
  });
  literals.expect_end();
  if (!missing.empty()) file.refuse("has a bad .npy header: it lacks ", quote(*missing.begin()));
  return stored;
}

std::string make_npy_header(const TensorDesc& desc, std::string_view format) {
  const auto* type = std::ranges::find(type_codes, desc.get_dtype(), &TypeCode::dtype);
  if (type == type_codes.end()) refuse_dtype(format, desc);
  std::string dictionary =
      concat("{'descr': '", bit_width(type->dtype) == 8 ? "|" : "<", type->code,
             "', 'fortran_order': False, 'shape': (", join(desc.get_shape()),
             desc.get_shape().size() == 1 ? "," : "", "), }");
  std::string header = concat(magic, '\1', '\0');
  const std::size_t unpadded = header.size() + sizeof(std::uint16_t) + dictionary.size() + 1;
  dictionary.append(-unpadded % data_alignment, ' ') += '\n';
  append_little_endian(header, static_cast<std::uint16_t>(dictionary.size()));
  return header + dictionary;
}

}  // namespace tbuf
