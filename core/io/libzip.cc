#include "core/io/libzip.h"

#include <dlfcn.h>

#include <array>
#include <cstring>
#include <utility>

#include "core/base/text.h"

namespace tbuf {
namespace {

Libzip open_libzip() {
  // Debian 12 and Ubuntu call 4 what all others call 5.
  void* library = dlopen("libzip.so.4", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) library = dlopen("libzip.so.5", RTLD_NOW | RTLD_LOCAL);
  const auto find = [&](const char* name) {
    void* const function = library != nullptr ? dlsym(library, name) : nullptr;
    if (function == nullptr) {
      fail(ErrorCode::unavailable,
           ".npz files need libzip, from the package libzip4 or libzip5: ", dlerror());
    }
    return function;
  };
#define TBUF_FIND(name) reinterpret_cast<decltype(&::name)>(find(#name)),
  return {TBUF_LIBZIP_FUNCTIONS(TBUF_FIND)};
#undef TBUF_FIND
}

}  // namespace

const Libzip& libzip() {
  static const Libzip functions = open_libzip();
  return functions;
}

std::unique_ptr<zip_source_t, ZipSource::Free> ZipSource::create() {
  zip_source_t* const source = libzip().zip_source_function_create(serve, this, nullptr);
  if (source == nullptr) throw std::bad_alloc();
  return {source, {}};
}

std::unique_ptr<zip_t, ZipSource::Free> ZipSource::open_archive(int flags, std::string& cause) {
  auto source = create();
  zip_error_t error;
  libzip().zip_error_init(&error);
  std::unique_ptr<zip_t, Free> archive(libzip().zip_open_from_source(source.get(), flags, &error));
  if (archive) {
    std::ignore = source.release();  // The archive owns it now.
  } else {
    cause = libzip().zip_error_strerror(&error);
  }
  libzip().zip_error_fini(&error);
  rethrow_failure();
  return archive;
}

void ZipSource::rethrow_failure() {
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

zip_int64_t ZipSource::serve(void* self, void* data, zip_uint64_t size, zip_source_cmd_t command) {
  ZipSource& source = *static_cast<ZipSource*>(self);
  if (command == ZIP_SOURCE_SUPPORTS) return source.commands_;
  if (command == ZIP_SOURCE_ERROR) {
    constexpr std::array<int, 2> codes{ZIP_ER_INCONS, 0};
    std::memcpy(data, codes.data(), sizeof codes);
    return sizeof codes;
  }
  try {
    return source.answer_(command, data, size);
  } catch (...) {
    source.failure_ = std::current_exception();
    return -1;
  }
}

}  // namespace tbuf
