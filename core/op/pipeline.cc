// Pipeline files.
#include "tbuf/run/pipeline.h"

#include "core/base/failure_context.h"
#include "core/io/atomic_file.h"
#include "core/op/desc_fields.h"
#include "core/op/fields_json.h"

namespace tbuf {
namespace {

namespace fs = std::filesystem;
using detail::require_member;
using detail::require_object;
using detail::require_string;
using detail::with_context;

constexpr int format_version = 1;

/// Empty if the key is missing.
const Json& list_in(const Json& object, const char* key) {
  static const Json& none = *new Json(Json::array());
  if (!object.contains(key)) return none;
  if (!object[key].is_array()) fail(ErrorCode::invalid_argument, '"', key, "\" must be a list");
  return object[key];
}

std::vector<std::string> names_in(const Json& object, const char* key) {
  std::vector<std::string> names;
  for (const Json& name : list_in(object, key)) {
    names.push_back(require_string(name, concat("a name in \"", key, '"')));
  }
  return names;
}

void check_version(const Json& document) {
  if (!document.contains("version") || document["version"] == format_version) return;
  const Json& version = document["version"];
  if (version.is_number_unsigned() && version > format_version) {
    fail(ErrorCode::unsupported, "it has format version ", version.dump(),
         ", and this library reads up to ", format_version, "; upgrade tensorbuf");
  }
  fail(ErrorCode::invalid_argument, "\"version\" must be the number ", format_version);
}

std::int32_t tactic_in(const Json& step) {
  const Json tactic = step.value("tactic", Json(0));
  if (!tactic.is_number_integer() || tactic.get<double>() < INT32_MIN ||
      tactic.get<double>() > INT32_MAX) {
    fail(ErrorCode::invalid_argument, "\"tactic\" must be a 32-bit integer");
  }
  return tactic.get<std::int32_t>();
}

Pipeline::Step read_step(const Json& step, const fs::path& folder) {
  require_object(step, "it", {"op", "version", "inputs", "outputs", "fields", "tactic"});
  const Json version = step.value("version", Json("1"));
  return {Op(require_string(require_member(step, "op", "it"), "\"op\""),
             step.contains("fields") ? detail::fields_from_json(step["fields"], folder) : Fields(),
             version.is_number_integer() ? version.dump() : require_string(version, "\"version\"")),
          names_in(step, "inputs"), names_in(step, "outputs"), tactic_in(step)};
}

TensorDesc read_input(const Json& input, const fs::path& folder) {
  for (const char* key : {"name", "dtype", "layout", "format"}) {
    // An object may hold a string too, in hexadecimal.
    if (input.contains(key) && !input[key].is_object()) {
      require_string(input[key], concat('"', key, '"'));
    }
  }
  return detail::desc_from_fields(detail::fields_from_json(input, folder));
}

Pipeline read_pipeline(const Json& document, const fs::path& folder) {
  check_version(document);
  require_object(document, "it", {"version", "inputs", "ops", "outputs"});
  require_member(document, "ops", "it");
  Pipeline pipeline{.outputs = names_in(document, "outputs")};
  for (const Json& input : list_in(document, "inputs")) {
    pipeline.inputs.push_back(
        with_context([&] { return read_input(input, folder); },
                     [&] { return concat("input ", pipeline.inputs.size() + 1); }));
  }
  for (const Json& step : list_in(document, "ops")) {
    pipeline.steps.push_back(
        with_context([&] { return read_step(step, folder); },
                     [&] { return concat("step ", pipeline.steps.size() + 1); }));
  }
  return pipeline;
}

Pipeline parse(std::string_view text, const std::string& what, const fs::path& folder) {
  const Json document = detail::parse_document(text, what);
  return with_context([&] { return read_pipeline(document, folder); }, [&] { return what; });
}

}  // namespace

Pipeline Pipeline::load(const fs::path& path) {
  return parse(read_text_file(path, detail::max_document_size), quote(path.string()),
               path.parent_path());
}

Pipeline Pipeline::from_json(std::string_view json, const fs::path& folder) {
  return parse(json, "the pipeline", folder);
}

void Pipeline::save(const fs::path& path) const {
  const std::string text = to_json();
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(text)));
  file.commit();
}

std::string Pipeline::to_json() const {
  Json document{{"version", format_version},
                {"inputs", Json::array()},
                {"ops", Json::array()},
                {"outputs", outputs}};
  for (const TensorDesc& input : inputs) {
    detail::require_dense_input(input);
    Json object = detail::fields_to_json(detail::desc_to_fields(input));
    object["name"] = input.get_name();    // Text, as it is in the steps, and never hexadecimal.
    object["shape"] = input.get_shape();  // A list, whatever its length.
    document["inputs"].push_back(std::move(object));
  }
  for (const Step& step : steps) {
    Json object{{"op", step.op.name()},
                {"version", step.op.version()},
                {"inputs", step.inputs},
                {"outputs", step.outputs},
                {"fields", detail::fields_to_json(step.op.fields())}};
    if (step.tactic != 0) object["tactic"] = step.tactic;
    document["ops"].push_back(std::move(object));
  }
  return detail::dump_document(document, "the pipeline");
}

}  // namespace tbuf
