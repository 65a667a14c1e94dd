#include "ops/onnxruntime/settings.h"

#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <filesystem>

namespace tbuf::onnxruntime {
namespace {

using plugin::concat;
using plugin::fail;
using plugin::FieldReader;

constexpr int max_threads = 4096;

std::string in_lower_case(std::string text) {
  for (char& letter : text) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return text;
}

/// Every setting is text or one number, so that a command line can give any of them.
std::string text_of(const FieldReader& fields, const std::string& name) {
  if (fields.type(name) == TBUF_FIELD_STRING) return std::string(fields.text(name));
  const std::vector<double> given = fields.numbers(name);
  if (given.size() != 1) {
    fail(ErrorCode::invalid_argument, "field '", name, "' holds ", given.size(), " values, not 1");
  }
  const bool is_whole = given[0] == std::trunc(given[0]) && std::abs(given[0]) < 0x1p63;
  return is_whole ? concat(static_cast<std::int64_t>(given[0])) : concat(given[0]);
}

int read_count(const FieldReader& fields, const char* name, int most) {
  const std::string text = text_of(fields, name);
  int count = -1;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 0 || count > most) {
    fail(ErrorCode::invalid_argument, "field '", name, "' must be one whole number from 0 to ",
         most);
  }
  return count;
}

struct Choice {
  const char* word;
  const char* enumerator;  ///< ONNX Runtime's name for it, in lower case.
  int value;
};

/// Takes a choice's word, its enumerator or its value.
int read_choice(const FieldReader& fields, const char* name, std::initializer_list<Choice> all) {
  const std::string text = text_of(fields, name);
  const std::string given = in_lower_case(text);
  std::string words;
  for (const auto& [word, enumerator, value] : all) {
    if (given == word || given == enumerator || given == concat(value)) return value;
    words += concat(words.empty() ? "" : ", ", word);
  }
  fail(ErrorCode::invalid_argument, "field '", name, "' is \"", text, "\"; write one of ", words);
}

bool read_switch(const FieldReader& fields, const char* name) {
  return read_choice(fields, name, {{"false", "false", 0}, {"true", "true", 1}}) != 0;
}

std::vector<std::string> built_in_providers() {
  char** names = nullptr;
  int count = 0;
  check(api().GetAvailableProviders(&names, &count));
  std::vector<std::string> all(names, names + count);
  check(api().ReleaseAvailableProviders(names, count));
  return all;
}

constexpr std::string_view provider_suffix = "executionprovider";

/// Gives "cuda" for "CUDAExecutionProvider", and for " CUDA".
std::string short_name(std::string name) {
  std::erase(name, ' ');
  name = in_lower_case(std::move(name));
  if (name.ends_with(provider_suffix)) name.resize(name.size() - provider_suffix.size());
  return name;
}

/// A full name may be one that only other builds have. Any other must be known.
Provider find_provider(std::string spelling, const std::vector<std::string>& built_in) {
  std::erase(spelling, ' ');
  const std::string wanted = short_name(spelling);
  if (wanted == "cpu") return {cpu_provider, spelling, true};
  const auto found = std::ranges::find(built_in, wanted, short_name);
  if (found != built_in.end()) return {*found, spelling, true};
  if (wanted == "cuda") return {cuda_provider, spelling, false};
  if (wanted == "tensorrt") return {tensorrt_provider, spelling, false};
  if (in_lower_case(spelling).ends_with(provider_suffix)) return {spelling, spelling, false};
  std::string names;
  for (const std::string& name : built_in) names += concat(names.empty() ? "" : ", ", name);
  fail(ErrorCode::invalid_argument, "there is no provider \"", spelling,
       "\"; write cpu, cuda, tensorrt or a name of ONNX Runtime's. This build has ", names);
}

}  // namespace

KeysAndValues::KeysAndValues(const std::map<std::string, std::string>& options) {
  for (const auto& [key, value] : options) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

Settings::Settings(const FieldReader& fields) {
  if (takes(fields, "trust_shapes")) trusts_shapes_ = read_switch(fields, "trust_shapes");
  read_providers(fields);
  read_session_options(fields);
  read_files(fields);
  for (const std::string& name : fields.names()) read_keyed_field(fields, name);
}

bool Settings::takes(const FieldReader& fields, const char* name) {
  field_names_.emplace_back(name);
  return fields.has(name);
}

void Settings::read_session_options(const FieldReader& fields) {
  const auto pass = [&](const char* name, auto function, auto read) {
    if (!takes(fields, name)) return;
    setters_.emplace_back(name, [function, value = read(name)](OrtSessionOptions* options) {
      return function(options, value);
    });
  };
  const auto threads = [&](const char* name) { return read_count(fields, name, max_threads); };
  pass("threads", api().SetIntraOpNumThreads, threads);
  pass("intra_op_num_threads", api().SetIntraOpNumThreads, threads);
  pass("inter_op_num_threads", api().SetInterOpNumThreads, threads);
  pass("execution_mode", api().SetSessionExecutionMode, [&](const char* name) {
    return static_cast<ExecutionMode>(read_choice(fields, name,
                                                  {{"sequential", "ort_sequential", ORT_SEQUENTIAL},
                                                   {"parallel", "ort_parallel", ORT_PARALLEL}}));
  });
  pass("graph_optimization_level", api().SetSessionGraphOptimizationLevel, [&](const char* name) {
    return static_cast<GraphOptimizationLevel>(
        read_choice(fields, name,
                    {{"none", "ort_disable_all", ORT_DISABLE_ALL},
                     {"basic", "ort_enable_basic", ORT_ENABLE_BASIC},
                     {"extended", "ort_enable_extended", ORT_ENABLE_EXTENDED},
                     {"all", "ort_enable_all", ORT_ENABLE_ALL}}));
  });
  pass("log_severity_level", api().SetSessionLogSeverityLevel,
       [&](const char* name) { return read_count(fields, name, ORT_LOGGING_LEVEL_FATAL); });

  const auto toggle = [&](const char* name, auto enable, auto disable) {
    if (takes(fields, name))
      setters_.emplace_back(name, read_switch(fields, name) ? enable : disable);
  };
  toggle("enable_cpu_mem_arena", api().EnableCpuMemArena, api().DisableCpuMemArena);
  toggle("enable_mem_pattern", api().EnableMemPattern, api().DisableMemPattern);
}

void Settings::read_files(const FieldReader& fields) {
  const auto pass = [&](const char* name, auto function, const std::string& path) {
    setters_.emplace_back(name, [function, path](OrtSessionOptions* options) {
      return function(options, path.c_str());
    });
  };
  const auto pass_written = [&](const char* name, auto function) {
    if (!takes(fields, name)) return;
    if (fields.text(name).empty()) fail(ErrorCode::invalid_argument, "field '", name, "' is empty");
    // ONNX Runtime says nothing if it cannot write a profile.
    const std::filesystem::path path = std::filesystem::absolute(fields.text(name));
    if (::access(path.parent_path().c_str(), W_OK) != 0) {
      const std::string reason = std::generic_category().message(errno);
      fail(ErrorCode::io, "field '", name, "': cannot write in '", path.parent_path().string(),
           "': ", reason);
    }
    pass(name, function, path);
  };
  pass_written("profile", api().EnableProfiling);
  pass_written("optimized_model_filepath", api().SetOptimizedModelFilePath);
  if (!takes(fields, "custom_ops")) return;
  for (const std::string& library : split(fields.text("custom_ops"), ':')) {
    // A name that is no file here is left to the loader's search.
    std::error_code absent;
    pass("custom_ops", api().RegisterCustomOpsLibrary_V2,
         std::filesystem::exists(library, absent) ? std::filesystem::absolute(library).string()
                                                  : library);
  }
}

void Settings::read_providers(const FieldReader& fields) {
  const std::vector<std::string> built_in = built_in_providers();
  const std::string_view list = takes(fields, "provider") ? fields.text("provider") : "cuda,cpu";
  for (const std::string& spelling : split(list, ',')) {
    Provider provider = find_provider(spelling, built_in);
    if (std::ranges::count(providers_, provider.name, &Provider::name) != 0) continue;
    providers_.push_back(std::move(provider));
  }
  for (const Provider& provider : providers_) {
    if (!provider.is_built_in || provider.needs_gpu()) continue;
    if (provider.name != cpu_provider) host_providers_ += provider.name + ",";
    if (provider.name == cpu_provider) break;
  }
  const auto is_for_host = [](const auto& each) { return each.is_built_in && !each.needs_gpu(); };
  if (std::ranges::any_of(providers_, is_for_host)) {
    host_providers_ += cpu_provider;  // It takes what the others cannot.
  } else if (std::ranges::none_of(providers_, &Provider::needs_gpu)) {
    fail(ErrorCode::unavailable, "field 'provider' is \"", list,
         "\", and this ONNX Runtime has none of those; set TBUF_ONNXRUNTIME to a build that has");
  }
}

/// Reads "config.KEY" or "provider.NAME.KEY". A tensor's own fields may begin in the same way.
void Settings::read_keyed_field(const FieldReader& fields, const std::string& name) {
  if (name.ends_with(".shape") || name.ends_with(".layout")) return;
  const std::string rest = name.substr(name.find('.') + 1);
  if (name.starts_with("config.")) {
    setters_.emplace_back(name, [rest, value = text_of(fields, name)](OrtSessionOptions* options) {
      return api().AddSessionConfigEntry(options, rest.c_str(), value.c_str());
    });
  } else if (const std::size_t dot = rest.find('.');
             name.starts_with("provider.") && dot != std::string::npos) {
    const auto provider =
        std::ranges::find(providers_, short_name(rest.substr(0, dot)),
                          [](const Provider& each) { return short_name(each.name); });
    if (provider == providers_.end()) {
      fail(ErrorCode::invalid_argument, "field '", name,
           "' is for a provider that the field 'provider' does not name");
    }
    provider->options[rest.substr(dot + 1)] = text_of(fields, name);
  } else {
    return;
  }
  field_names_.push_back(name);
}

Owned<OrtSessionOptions> Settings::make_options(
    const std::function<void(OrtSessionOptions*)>& add_first) const {
  auto options = make<OrtSessionOptions>(api().CreateSessionOptions);
  environment();  // Providers and custom ops log through it.
  check(api().SetSessionLogSeverityLevel(options.get(), ORT_LOGGING_LEVEL_FATAL));
  for (const auto& [name, set] : setters_) {
    check(set(options.get()), concat("field '", name, "'"), ErrorCode::invalid_argument);
  }
  if (add_first) add_first(options.get());
  for (const Provider& provider : providers_) {
    if (provider.name == cpu_provider) break;
    if (!provider.is_built_in || provider.needs_gpu()) continue;
    const KeysAndValues given(provider.options);
    check(api().SessionOptionsAppendExecutionProvider(options.get(), provider.spelling.c_str(),
                                                      given.keys.data(), given.values.data(),
                                                      given.keys.size()),
          concat(provider.name, " cannot start"), ErrorCode::unavailable);
  }
  return options;
}

}  // namespace tbuf::onnxruntime
