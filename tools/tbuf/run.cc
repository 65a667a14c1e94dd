#include <algorithm>
#include <list>

#include "core/io/atomic_file.h"
#include "tools/tbuf/commands.h"
#include "tools/tbuf/destination.h"
#include "tools/tbuf/output.h"
#include "tools/tbuf/picture_tensors.h"

namespace tbuf::command {
namespace {

using Descs = std::vector<const TensorDesc*>;

struct NamedFile {
  std::size_t tensor;  ///< Its place among the pipeline's inputs, or outputs.
  std::string path;
};

std::string describe_all(const Descs& descs) {
  std::vector<std::string> texts;
  texts.reserve(descs.size());
  for (const TensorDesc* desc : descs) texts.push_back(desc->to_string());
  return texts.empty() ? "none" : join(texts, "; ");
}

void check_syntax(const std::vector<std::string>& arguments, std::string_view flag) {
  for (const std::string& argument : arguments) {
    if (argument.find('=') == std::string::npos || argument.ends_with('=')) {
      throw UsageError(concat(flag, " takes NAME=FILE, not ", quote(argument)));
    }
  }
}

/// A name and a path may both hold '=', so the longest known name decides where to split.
NamedFile resolve(const std::string& argument, const Descs& descs, std::string_view role) {
  for (std::size_t split = argument.size(); split-- > 0;) {
    if (argument[split] != '=') continue;
    const auto found = std::ranges::find(descs, argument.substr(0, split), &TensorDesc::get_name);
    if (found != descs.end()) {
      return {static_cast<std::size_t>(found - descs.begin()), argument.substr(split + 1)};
    }
  }
  fail(ErrorCode::invalid_argument, "there is no ", role, " ",
       quote(argument.substr(0, argument.find('='))), "; the ", role, "s are ",
       describe_all(descs));
}

/// The first `required` of the inputs need a file. The path of any other is empty if it has none.
std::vector<std::string> input_paths(const RunFlags& flags, const Descs& descs,
                                     std::size_t required) {
  std::vector<std::string> paths(descs.size());
  for (const std::string& argument : flags.inputs) {
    const NamedFile file = resolve(argument, descs, "input");
    if (!std::exchange(paths[file.tensor], file.path).empty()) {
      throw UsageError(concat("--input gives ", quote(descs[file.tensor]->get_name()), " twice"));
    }
  }
  for (std::size_t index = 0; index < required; ++index) {
    if (paths[index].empty()) {
      fail(ErrorCode::invalid_argument, "nothing gives the input ", descs[index]->to_string(),
           "; add --input ", descs[index]->get_name(), "=FILE");
    }
  }
  return paths;
}

/// The runner takes fewer batch items than were declared. An input whose rank a model leaves out is
/// declared as a scalar, so there the runner must judge.
bool fits(const TensorDesc& given, const TensorDesc& declared) {
  std::vector<std::int64_t> shape = given.get_shape();
  const std::vector<std::int64_t>& wanted = declared.get_shape();
  if (wanted.empty()) return true;
  if (!shape.empty()) shape[0] = std::max(shape[0], wanted[0]);
  return std::ranges::equal(shape, wanted, [](std::int64_t size, std::int64_t fixed) {
    return fixed == -1 || size == fixed;
  });
}

/// Where the runner wants the tensor: on a card, the bank that its kernel is wired to.
Device home_of(const TensorDesc& desc) {
  return Device::open(desc.get_attr<std::string>("device"));
}

/// A file holds plain elements, so it takes all else from the declaration.
std::unique_ptr<TensorBuffer> read_input(const std::string& path, const TensorDesc& declared) {
  const Device device = home_of(declared);
  LoadOptions options{.dtype = declared.get_dtype()};
  if (format_named_by(path) == FileFormat::raw) options.shape = declared.get_shape();
  const TensorFile file(path, options);
  const std::string& name = file.names().size() == 1 ? file.names().front() : declared.get_name();
  const TensorDesc given = file.describe(name);
  if (!fits(given, declared)) {
    fail(ErrorCode::invalid_argument, quote(path), " holds ", given.to_string(),
         ", which has another shape");
  }
  const TensorDesc desc = declared.with_shape(given.get_shape());
  auto plain = file.load(name, device)->view(desc.with_format(Format::linear));
  if (desc.get_format() == Format::linear) return plain;
  auto padded = TensorBuffer::create(desc, device);
  TensorBuffer::copy_tensor_buffer(plain.get(), padded.get());
  return padded;
}

std::unique_ptr<TensorBuffer> read_picture_input(const std::string& path,
                                                 const TensorDesc& declared,
                                                 const RunFlags& flags) {
  const TensorDesc wanted = labelled_as_picture(
      declared, concat("in a pipeline file, give the input a \"layout\", or its model the field \"",
                       declared.get_name(), ".layout\""));
  return load_picture(path, wanted, flags.picture, flags.copy, home_of(declared));
}

/// A model is a pipeline of one step, which gives only the outputs that are asked for.
Pipeline read_model(const RunFlags& flags) {
  Fields fields;
  for (const auto& [key, value] : flags.settings) fields.set(key, value);
  const Op op("onnxruntime", fields.set("model", flags.pipeline));
  const std::vector<TensorDesc> outputs = op.describe_outputs(op.describe_inputs());
  Descs descs;
  for (const TensorDesc& desc : outputs) descs.push_back(&desc);
  Pipeline pipeline{.steps = {{op}}};
  for (const std::string& argument : flags.outputs) {
    const std::string& name = outputs[resolve(argument, descs, "output").tensor].get_name();
    if (std::ranges::count(pipeline.outputs, name) == 0) pipeline.outputs.push_back(name);
  }
  return pipeline;
}

Pipeline read_pipeline(const RunFlags& flags) {
  if (flags.settings.contains("model")) throw UsageError("--set cannot give the model");
  const std::string extension =
      to_lower(std::filesystem::path(flags.pipeline).extension().string());
  if (extension == ".onnx" || extension == ".ort") return read_model(flags);
  if (!flags.settings.empty()) {
    throw UsageError("--set is for a model; in a pipeline file, a step's \"fields\" hold settings");
  }
  return Pipeline::load(flags.pipeline);
}

/// Null for an input that keeps its default.
std::vector<std::unique_ptr<TensorBuffer>> read_inputs(const std::vector<std::string>& paths,
                                                       const Descs& declared,
                                                       const RunFlags& flags) {
  std::vector<std::unique_ptr<TensorBuffer>> inputs(paths.size());
  for (std::size_t index = 0; index < paths.size(); ++index) {
    if (paths[index].empty()) continue;
    try {
      inputs[index] = names_picture(paths[index])
                          ? read_picture_input(paths[index], *declared[index], flags)
                          : read_input(paths[index], *declared[index]);
    } catch (const Error& error) {
      fail(error.code(), "expected the input ", declared[index]->to_string(), ": ", error.what());
    }
  }
  return inputs;
}

/// The files of `--output`, which are known to be writable before the run.
class OutputFiles {
 public:
  OutputFiles(const RunFlags& flags, const Descs& descs, std::span<const std::string> inputs) {
    std::map<std::filesystem::path, Destination*> by_target;
    for (const std::string& argument : flags.outputs) {
      const NamedFile file = resolve(argument, descs, "output");
      Destination*& destination = by_target[resolve_target(file.path)];
      if (destination == nullptr) destination = &files_.emplace_back(file.path, inputs);
      wanted_.emplace_back(file.tensor, destination);
    }
  }

  void write(std::vector<std::unique_ptr<TensorBuffer>> results) {
    const std::vector<std::shared_ptr<TensorBuffer>> shared(std::move_iterator(results.begin()),
                                                            std::move_iterator(results.end()));
    for (const auto& [tensor, destination] : wanted_) destination->add(shared[tensor]);
    ProgressBar progress;
    for (Destination& file : files_) file.write(progress);
  }

  void commit() {
    for (Destination& file : files_) file.commit();
  }

 private:
  std::list<Destination> files_;
  std::vector<std::pair<std::size_t, Destination*>> wanted_;
};

void print_statistics(const Runner& runner) {
  const Device device = runner.get_device();
  const DeviceStatistics moved = device.statistics();
  const RunnerStatistics wasted = runner.statistics();
  const std::vector<std::string>& providers = runner.get_providers();
  print_table({{"device", device.uri()},
               {"providers", providers.empty() ? "none" : join(providers)},
               {"transfers", concat(moved.transfers)},
               {"bytes to device", concat(moved.bytes_to_device)},
               {"bytes to host", concat(moved.bytes_to_host)},
               {"peak bytes allocated", concat(moved.peak_bytes_allocated)},
               {"bytes staged", concat(wasted.bytes_staged)}});
  Table tensors{{}, {"TENSOR", "BYTES STAGED", "REDUNDANT SYNCS", "REMEDY"}};
  for (const RunnerStatistics::Tensor& tensor : wasted.tensors) {
    tensors.push_back(
        {tensor.name, concat(tensor.bytes_staged), concat(tensor.redundant_syncs), tensor.remedy});
  }
  print_table(tensors);
}

}  // namespace

void run(const RunFlags& flags) {
  check_syntax(flags.inputs, "--input");
  check_syntax(flags.outputs, "--output");
  const Pipeline pipeline = read_pipeline(flags);
  const auto runner = Runner::create(pipeline, open_device(flags.device));
  Descs declared = runner->get_input_tensors();
  const std::size_t required = declared.size();
  std::ranges::copy(runner->get_optional_input_tensors(), std::back_inserter(declared));
  const std::vector<std::string> paths = input_paths(flags, declared, required);
  if (std::ranges::none_of(paths, names_picture)) flags.picture.refuse_any();
  OutputFiles files(flags, runner->get_output_tensors(), paths);

  const auto owned = read_inputs(paths, declared, flags);
  std::vector<TensorBuffer*> inputs;
  inputs.reserve(owned.size());
  for (const auto& input : owned) inputs.push_back(input.get());
  // The runner's own buffers take any shape that the outputs turn out to have.
  files.write(runner->evaluate(inputs, runner->get_outputs()));

  // All that can fail comes before a file is replaced.
  if (flags.stats) print_statistics(*runner);
  flush_output();
  files.commit();

  for (std::size_t index = 0; index < paths.size(); ++index) {
    if (names_picture(paths[index]) && truncates(flags.copy, *declared[index])) {
      print_warning(
          concat("the input ", declared[index]->to_string(),
                 " holds whole numbers, so the results of --mean and --std are truncated"));
    }
  }
}

}  // namespace tbuf::command
