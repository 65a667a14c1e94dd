#include "ops/onnxruntime/library.h"

#include <dlfcn.h>
#include <glob.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

namespace tbuf::onnxruntime {
namespace {

using plugin::fail;

constexpr std::uint32_t api_version = 16;

constexpr const char* where_it_is =
    "`pip install onnxruntime` in the active Python environment, or set TBUF_ONNXRUNTIME to the "
    "file, which is lib/libonnxruntime.so in a release or in conda-forge's onnxruntime-cpp";

std::string variable(const char* name) {
  const char* value = ::secure_getenv(name);
  return value != nullptr ? value : "";
}

/// The prefixes that pip may have installed into, the likeliest first.
std::vector<std::string> python_prefixes() {
  std::vector<std::string> prefixes{variable("VIRTUAL_ENV"), variable("CONDA_PREFIX")};
  if (!variable("HOME").empty()) prefixes.push_back(variable("HOME") + "/.local");
  for (const std::string& folder : split(variable("PATH"), ':')) prefixes.push_back(folder + "/..");
  // Code is never loaded from wherever the program happens to run.
  std::erase_if(prefixes, [](const auto& prefix) { return !prefix.starts_with('/'); });
  return prefixes;
}

/// Returns the library of an installed wheel, or nothing.
std::string find_wheel() {
  for (const std::string& prefix : python_prefixes()) {
    std::string pattern;
    for (const char letter : prefix) pattern += letter == '/' ? "/" : std::string{'\\', letter};
    pattern += "/lib/python3*/*-packages/onnxruntime/capi/libonnxruntime.so.*";
    glob_t matches{};
    std::string file = ::glob(pattern.c_str(), 0, nullptr, &matches) == 0 ? *matches.gl_pathv : "";
    ::globfree(&matches);
    if (!file.empty()) return file;
  }
  return {};
}

void* open_library() {
  const std::string named = variable("TBUF_ONNXRUNTIME");
  std::filesystem::path file = named.empty() ? "libonnxruntime.so.1" : named;
  if (void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;

  std::string reason = ::dlerror();
  if (const std::string wheel = named.empty() ? find_wheel() : ""; !wheel.empty()) {
    file = wheel;
    if (void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    reason = ::dlerror();
  }
  const std::filesystem::path own_runtime = file.parent_path() / "libstdc++.so.6";
  std::error_code absent;
  if (reason.find("libstdc++") != std::string::npos && exists(own_runtime, absent)) {
    fail(ErrorCode::unavailable, "cannot load ONNX Runtime: ", reason,
         "; it needs the newer C++ library beside it, so start the program with LD_PRELOAD=",
         own_runtime.string());
  }
  fail(ErrorCode::unavailable, "cannot load ONNX Runtime: ", reason, "; ", where_it_is);
}

const OrtApi& load() {
  const auto entry =
      reinterpret_cast<decltype(&OrtGetApiBase)>(::dlsym(open_library(), "OrtGetApiBase"));
  if (entry == nullptr) {
    fail(ErrorCode::unavailable, "the library has no OrtGetApiBase, so it is not ONNX Runtime; ",
         where_it_is);
  }
  // An older one would print a complaint if it were asked.
  const std::string_view version = entry()->GetVersionString();
  const bool is_old =
      version.starts_with("0.") ||
      (version.starts_with("1.") && std::strtoul(version.data() + 2, nullptr, 10) < api_version);
  const OrtApi* table = is_old ? nullptr : entry()->GetApi(api_version);
  if (table == nullptr) {
    fail(ErrorCode::unavailable, "ONNX Runtime is version ", version,
         "; set TBUF_ONNXRUNTIME to 1.", api_version, " or newer");
  }
  return *table;
}

}  // namespace

std::vector<std::string> split(std::string_view list, char separator) {
  std::vector<std::string> parts;
  std::istringstream text{std::string(list)};
  for (std::string part; std::getline(text, part, separator);) {
    if (!part.empty()) parts.push_back(part);
  }
  return parts;
}

const OrtApi& api() {
  static const OrtApi& table = load();
  return table;
}

const OrtEnv* environment() {
  // Never released, so that a static runner may outlive main.
  static const OrtEnv* const instance =
      ask<OrtEnv*>(api().CreateEnv, ORT_LOGGING_LEVEL_FATAL, "tensorbuf");
  return instance;
}

void check(OrtStatus* status, std::string_view action, ErrorCode code) {
  if (status == nullptr) return;
  const Owned<OrtStatus> failure(status);
  switch (api().GetErrorCode(status)) {
    case ORT_INVALID_ARGUMENT:
    case ORT_INVALID_GRAPH:
    case ORT_INVALID_PROTOBUF:
    case ORT_NO_MODEL:
      code = ErrorCode::invalid_argument;
      break;
    case ORT_NO_SUCHFILE:
      code = ErrorCode::io;
      break;
    case ORT_NOT_IMPLEMENTED:
      code = ErrorCode::unsupported;
      break;
    default:
      break;
  }
  const std::string_view message = api().GetErrorMessage(status);
  fail(code, action, ": ", message.substr(0, message.find_last_not_of(" \n") + 1));
}

}  // namespace tbuf::onnxruntime
