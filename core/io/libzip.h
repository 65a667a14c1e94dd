// libzip, which is opened when the first .npz file is, so that the library starts without it.
#pragma once

#include <zip.h>

#include <exception>
#include <functional>
#include <memory>
#include <string>

namespace tbuf {

// clang-format off
#define TBUF_LIBZIP_FUNCTIONS(each) \
  each(zip_close) \
  each(zip_discard) \
  each(zip_error_fini) \
  each(zip_error_init) \
  each(zip_error_strerror) \
  each(zip_fclose) \
  each(zip_file_add) \
  each(zip_file_strerror) \
  each(zip_fopen_index) \
  each(zip_fread) \
  each(zip_fseek) \
  each(zip_get_num_entries) \
  each(zip_open_from_source) \
  each(zip_set_file_compression) \
  each(zip_source_free) \
  each(zip_source_function_create) \
  each(zip_source_seek_compute_offset) \
  each(zip_stat_index) \
  each(zip_strerror)
// clang-format on

struct Libzip {
#define TBUF_DECLARE(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  TBUF_LIBZIP_FUNCTIONS(TBUF_DECLARE)
#undef TBUF_DECLARE
};

/// Throws `unavailable` if it is not installed.
const Libzip& libzip();

/// Serves libzip's calls for bytes. The answer may throw, which libzip sees as a failed call.
class ZipSource {
 public:
  using Answer =
      std::function<zip_int64_t(zip_source_cmd_t command, void* data, zip_uint64_t size)>;

  /// `commands` is one of the ZIP_SOURCE_SUPPORTS masks.
  ZipSource(zip_int64_t commands, Answer answer)
      : commands_(commands), answer_(std::move(answer)) {}
  ZipSource(const ZipSource&) = delete;
  ZipSource& operator=(const ZipSource&) = delete;

  struct Free {
    void operator()(zip_source_t* source) const { libzip().zip_source_free(source); }
    void operator()(zip_t* archive) const { libzip().zip_discard(archive); }
    void operator()(zip_file_t* member) const { libzip().zip_fclose(member); }
  };

  // This object must outlive what these two return.
  std::unique_ptr<zip_source_t, Free> create();
  /// Returns null if libzip refuses, and its words in `cause`.
  std::unique_ptr<zip_t, Free> open_archive(int flags, std::string& cause);

  /// Throws what the answer last threw, if it did.
  void rethrow_failure();

 private:
  static zip_int64_t serve(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command);

  zip_int64_t commands_;
  Answer answer_;
  std::exception_ptr failure_;
};

}  // namespace tbuf
