// NumPy's .npz: a zip archive with a .npy file for each array.
#include "core/io/headers.h"
#include "core/io/zip_reader.h"

namespace tbuf {
namespace {

constexpr std::string_view member_suffix = ".npy";
constexpr std::size_t max_member_name_size = 65535;

/// What archivers add when a folder of arrays is zipped by hand.
bool is_clutter(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

/// A member that is no array of numbers hides none of the others.
StoredTensor read_member(const ZipMember& member, std::optional<DType> opaque_dtype) {
  try {
    if (!member.name.ends_with(member_suffix) && !has_npy_signature(*member.bytes)) {
      fail(ErrorCode::unsupported, member.bytes->label(), " is not an array");
    }
    return read_npy_header(*member.bytes, opaque_dtype);
  } catch (const Error& error) {
    return {.failure = error};
  }
}

}  // namespace

bool has_npz_signature(const ByteSource& file) {
  // Many kinds of file are zip archives, so the first member's name must be an array's too.
  constexpr std::uint64_t name_size_offset = 26;
  constexpr std::uint64_t name_offset = 30;
  if (!file.starts_with("PK\3\4") || file.size() < name_offset) return false;
  const auto name_size = file.read_integer<std::uint16_t>(name_size_offset, "header");
  return name_size <= file.size() - name_offset &&
         file.read_text(name_offset, name_size, "header").ends_with(member_suffix);
}

Contents read_npz_headers(std::shared_ptr<const ByteSource> file,
                          std::optional<DType> opaque_dtype) {
  Contents contents;
  std::map<std::string, std::size_t> places;
  for (const ZipMember& member : read_zip_directory(std::move(file))) {
    if (is_clutter(member.name)) continue;
    StoredTensor stored = read_member(member, opaque_dtype);
    stored.bytes = member.bytes;
    stored.name = member.name;
    if (stored.name.ends_with(member_suffix)) stored.name.resize(stored.name.rfind('.'));
    contents.compressed |= member.compressed;
    // An array that was appended again replaces the earlier one, as in NumPy.
    const auto [place, is_new] = places.try_emplace(stored.name, contents.tensors.size());
    (is_new ? contents.tensors.emplace_back() : contents.tensors[place->second]) =
        std::move(stored);
  }
  return contents;
}

std::string npz_member_name(const TensorDesc& desc) {
  return concat(desc.get_name(), member_suffix);
}

std::string make_npz_member_header(const TensorDesc& desc) {
  const std::string name = npz_member_name(desc);
  if (name.size() > max_member_name_size || name.find('\0') != std::string::npos ||
      !is_utf8(name) || is_clutter(name)) {
    fail(ErrorCode::invalid_argument, quote(desc.get_name()), " cannot name an array of a .npz ",
         "file, which takes UTF-8 with no NUL, and 65,531 bytes at most");
  }
  return make_npy_header(desc, ".npz");
}

}  // namespace tbuf
