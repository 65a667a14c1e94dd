#include <algorithm>

#include "tools/tbuf/commands.h"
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

std::vector<std::string> input_paths(const RunFlags& flags, const Descs& descs) {
  std::vector<std::string> paths(descs.size());
  for (const std::string& argument : flags.inputs) {
    const NamedFile file = resolve(argument, descs, "input");
    if (!std::exchange(paths[file.tensor], file.path).empty()) {
      throw UsageError(concat("--input gives ", quote(descs[file.tensor]->get_name()), " twice"));
    }
  }
  for (std::size_t index = 0; index < descs.size(); ++index) {
    if (paths[index].empty()) {
      fail(ErrorCode::invalid_argument, "nothing gives the input ", descs[index]->to_string(),
           "; add --input ", descs[index]->get_name(), "=FILE");
    }
  }
  return paths;
}

/// The runner takes fewer batch items than were declared.
bool fits(const TensorDesc& given, const TensorDesc& declared) {
  std::vector<std::int64_t> shape = given.get_shape();
  const std::vector<std::int64_t>& wanted = declared.get_shape();
  if (!shape.empty() && !wanted.empty()) shape[0] = std::max(shape[0], wanted[0]);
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
  if (file_format(path) == FileFormat::raw) options.shape = declared.get_shape();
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

/// A model is a pipeline of one step, whose tensors the engine names.
Pipeline read_pipeline(const std::filesystem::path& path) {
  if (to_lower(path.extension().string()) != ".onnx") return Pipeline::load(path);
  // Many models misstate their outputs' sizes, and here nothing needs them before the run.
  const Fields fields = Fields().set("model", path.string()).set("trust_shapes", false);
  return {.steps = {{Op("onnxruntime", fields)}}};
}

void print_statistics(const Runner& runner) {
  const Device device = runner.get_device();
  const DeviceStatistics moved = device.statistics();
  const RunnerStatistics wasted = runner.statistics();
  print_table({{"device", device.uri()},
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
  const Pipeline pipeline = read_pipeline(flags.pipeline);
  const auto runner = Runner::create(pipeline, open_device(flags.device));
  const Descs& declared = runner->get_input_tensors();
  const std::vector<std::string> paths = input_paths(flags, declared);
  if (std::ranges::none_of(paths, names_picture)) flags.picture.refuse_any();
  std::vector<NamedFile> wanted;
  for (const std::string& argument : flags.outputs) {
    file_format(
        wanted.emplace_back(resolve(argument, runner->get_output_tensors(), "output")).path);
  }

  std::vector<std::unique_ptr<TensorBuffer>> owned;
  std::vector<TensorBuffer*> inputs;
  std::vector<TensorDesc> given;
  for (std::size_t index = 0; index < paths.size(); ++index) {
    try {
      owned.push_back(names_picture(paths[index])
                          ? read_picture_input(paths[index], *declared[index], flags)
                          : read_input(paths[index], *declared[index]));
    } catch (const Error& error) {
      fail(error.code(), "expected the input ", declared[index]->to_string(), ": ", error.what());
    }
    given.push_back(*inputs.emplace_back(owned.back().get())->get_tensor());
  }

  std::vector<TensorBuffer*> outputs;
  for (const TensorDesc& desc : runner->describe_outputs(given)) {
    // Only the runner's own buffer can take a size that depends on the data.
    outputs.push_back(desc.is_dynamic()
                          ? runner->get_outputs()[outputs.size()]
                          : owned.emplace_back(TensorBuffer::create(desc, home_of(desc))).get());
  }
  runner->run(inputs, outputs);

  std::vector<std::pair<std::filesystem::path, TensorBuffer*>> files;
  files.reserve(wanted.size());
  for (const NamedFile& file : wanted) files.emplace_back(file.path, outputs[file.tensor]);
  save(files);
  if (flags.stats) print_statistics(*runner);
}

}  // namespace tbuf::command
