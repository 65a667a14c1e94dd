// Runner, whose tensors go by name.
#include <algorithm>
#include <mutex>

#include "python/binding.h"

namespace tbuf::python {
namespace {

using Descs = std::vector<const TensorDesc*>;

Pipeline pipeline_from(nb::handle given) {
  if (is_mapping(given)) {
    const nb::object document = nb::module_::import_("builtins").attr("dict")(given);
    const auto json = nb::cast<std::string>(nb::module_::import_("json").attr("dumps")(document));
    return without_gil([&] { return Pipeline::from_json(json); });
  }
  std::filesystem::path path;
  if (!nb::try_cast(given, path)) refuse_type("a pipeline is a path or a dict", given);
  return without_gil([&] {
    if (strcasecmp(path.extension().c_str(), ".onnx") != 0) return Pipeline::load(path);
    return Pipeline{.steps = {{Op("onnxruntime", Fields().set("model", path.string()))}}};
  });
}

[[noreturn]] void refuse_name(const std::string& problem, const char* side, const Descs& descs) {
  std::string expected;
  for (const TensorDesc* desc : descs)
    expected += (expected.empty() ? "" : "; ") + desc->to_string();
  fail(ErrorCode::invalid_argument, problem, "; the ", side, "s are: ", expected);
}

/// A tensor for each description, which holds nothing where the mapping has no such name.
std::vector<Tensor> in_order(nb::handle mapping, const char* side, const Descs& descs) {
  std::vector<Tensor> tensors(descs.size());
  if (mapping.is_none()) return tensors;
  if (!is_mapping(mapping))
    refuse_type(concat("the ", side, "s are a dict of arrays by name"), mapping);
  for (const auto& [name, array] : items_of(mapping)) {
    const auto found = std::ranges::find(descs, name, &TensorDesc::get_name);
    if (found == descs.end()) {
      refuse_name(concat("there is no ", side, " ", nb::repr(nb::cast(name)).c_str()), side, descs);
    }
    const Tensor tensor = tensor_from(array);
    tensors[found - descs.begin()] = viewed_as(tensor, desc_of(tensor).with_name(name));
  }
  return tensors;
}

nb::dict by_name(const Descs& descs) {
  nb::dict result;
  for (const TensorDesc* desc : descs) result[nb::cast(desc->get_name())] = TensorDesc(*desc);
  return result;
}

class NamedRunner {
 public:
  NamedRunner(nb::handle pipeline, nb::handle device) {
    const Device target = device_from(device);
    const Pipeline steps = pipeline_from(pipeline);
    runner_ = without_gil([&] { return Runner::create(steps, target); });
  }

  Device device() const { return runner_->get_device(); }
  nb::dict inputs() const { return by_name(runner_->get_input_tensors()); }
  nb::dict outputs() const { return by_name(runner_->get_output_tensors()); }

  nb::dict run(nb::handle given_inputs, nb::handle given_outputs) {
    const Descs& input_descs = runner_->get_input_tensors();
    const Descs& output_descs = runner_->get_output_tensors();
    const std::vector<Tensor> inputs = in_order(given_inputs, "input", input_descs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].buffer()) continue;
      refuse_name(concat("the input ", input_descs[i]->to_string(), " is missing"), "input",
                  input_descs);
    }
    std::vector<Tensor> outputs = in_order(given_outputs, "output", output_descs);
    without_gil([&] { run_job(inputs, outputs); });

    nb::dict result;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      result[nb::cast(output_descs[i]->get_name())] = std::move(outputs[i]);
    }
    return result;
  }

  nb::dict statistics() const {
    const RunnerStatistics counted = without_gil([&] { return runner_->statistics(); });
    nb::dict tensors;
    for (const RunnerStatistics::Tensor& tensor : counted.tensors) {
      nb::dict entry;
      entry["bytes_staged"] = tensor.bytes_staged;
      entry["remedy"] = tensor.remedy;
      tensors[nb::cast(tensor.name)] = entry;
    }
    nb::dict result;
    result["jobs"] = counted.jobs;
    result["bytes_staged"] = counted.bytes_staged;
    result["tensors"] = tensors;
    return result;
  }

 private:
  /// Allocates the outputs that hold nothing. Runs without the GIL.
  void run_job(const std::vector<Tensor>& inputs, std::vector<Tensor>& outputs) {
    std::vector<TensorBuffer*> from;
    std::vector<TensorDesc> descs;
    for (const Tensor& input : inputs) {
      from.push_back(input.buffer().get());
      descs.push_back(desc_of(input));
    }
    const std::vector<TensorDesc> results = runner_->describe_outputs(descs);

    const std::scoped_lock lock(own_outputs_);
    std::vector<TensorBuffer*> to;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].buffer() && results[i].is_dynamic()) {
        fail(ErrorCode::invalid_argument, "the size of the output ", results[i].to_string(),
             " depends on the data; leave it out, and take it from the result");
      }
      if (!outputs[i].buffer() && !results[i].is_dynamic()) {
        const Device home = Device::open(results[i].get_attr<std::string>("device"));
        outputs[i] = Tensor(TensorBuffer::create(results[i], home, MemoryKind::device));
      }
      to.push_back(outputs[i].buffer() ? outputs[i].buffer().get() : runner_->get_outputs()[i]);
    }
    runner_->run(from, to);
    // A size that depends on the data needs the runner's own buffer, which the next job reuses.
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (!outputs[i].buffer()) outputs[i] = Tensor(*to[i]).clone();
    }
  }

  std::unique_ptr<Runner> runner_;
  std::mutex own_outputs_;  // Never taken with the GIL held.
};

}  // namespace

void bind_runner(nb::module_& module) {
  nb::class_<TensorDesc> desc(module, "TensorDesc", "A runner's tensor. A size of -1 is dynamic.");
  bind_description(desc);
  desc.def("__repr__",
           [](const TensorDesc& self) { return concat("<TensorDesc ", self.to_string(), ">"); });

  nb::class_<NamedRunner>(module, "Runner", "Executes a pipeline on one device, a job at a time.")
      .def(nb::init<nb::handle, nb::handle>(), "pipeline"_a, "device"_a = nb::none(),
           "Takes a pipeline's file, its JSON as a dict, or an .onnx model.")
      .def_prop_ro("device", &NamedRunner::device)
      .def_prop_ro("inputs", &NamedRunner::inputs)
      .def_prop_ro("outputs", &NamedRunner::outputs)
      .def("run", &NamedRunner::run, "inputs"_a, "outputs"_a = nb::none(),
           "Returns every output by name. Those that `outputs` lacks get new memory.")
      .def("statistics", &NamedRunner::statistics,
           "Counts the bytes that were staged, and says how to avoid that.");
}

}  // namespace tbuf::python
