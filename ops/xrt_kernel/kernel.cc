#include "ops/xrt_kernel/kernel.h"

#include <cmath>

namespace tbuf::xrt_kernel {
namespace {

using plugin::concat;
using plugin::fail;
using plugin::FieldReader;
using xrt_backend::usable_banks;
using Argument = xrt::xclbin::arg;

constexpr std::int64_t exact_limit = std::int64_t{1} << 53;

template <class Range>
std::string names_of(const Range& items) {
  std::string text;
  for (const auto& item : items) text += concat(text.empty() ? "" : ", ", item.get_name());
  return text.empty() ? "none" : text;
}

/// The names in a field, between commas or spaces.
std::vector<std::string> read_names(const FieldReader& fields, const char* field) {
  std::vector<std::string> names;
  std::string_view rest = fields.has(field) ? fields.text(field) : "";
  for (std::size_t start = 0; (start = rest.find_first_not_of(", \t")) != rest.npos;) {
    names.emplace_back(rest.substr(start, rest.find_first_of(", \t", start) - start));
    rest.remove_prefix(start + names.back().size());
  }
  return names;
}

std::vector<std::int64_t> read_integers(const FieldReader& fields, const std::string& field,
                                        std::int64_t least, std::int64_t most) {
  std::vector<std::int64_t> integers;
  for (const double number : fields.numbers(field)) {
    if (number != std::trunc(number) || number < least || number > most) {
      fail(ErrorCode::invalid_argument, "field '", field, "' holds ", number,
           "; give whole numbers from ", least, " to ", most);
    }
    integers.push_back(static_cast<std::int64_t>(number));
  }
  return integers;
}

std::optional<std::int64_t> read_integer(const FieldReader& fields, const std::string& field,
                                         std::int64_t least, std::int64_t most) {
  if (!fields.has(field)) return std::nullopt;
  const std::vector<std::int64_t> all = read_integers(fields, field, least, most);
  if (all.size() != 1) {
    fail(ErrorCode::invalid_argument, "field '", field, "' holds ", all.size(), " values, not 1");
  }
  return all.front();
}

tbuf_dtype read_dtype(const FieldReader& fields, const std::string& field) {
  for (tbuf_dtype dtype = TBUF_BOOLEAN; plugin::dtype_name(dtype) != nullptr; ++dtype) {
    if (fields.text(field) == plugin::dtype_name(dtype)) return dtype;
  }
  fail(ErrorCode::invalid_argument, "field '", field, "' is \"", fields.text(field),
       "\"; give NumPy's name for a dtype, such as float32 or int8");
}

OutputRule read_output_rule(const FieldReader& fields, const std::string& output) {
  OutputRule rule;
  if (fields.has(output + ".dtype")) rule.dtype = read_dtype(fields, output + ".dtype");
  if (fields.has(output + ".shape")) {
    rule.shape = read_integers(fields, output + ".shape", -1, exact_limit);
    if (rule.shape->size() > TBUF_MAX_RANK) {
      fail(ErrorCode::invalid_argument, "field '", output, ".shape' has rank ", rule.shape->size(),
           ", and the most is ", TBUF_MAX_RANK);
    }
  }
  rule.fix_point = read_integer(fields, output + ".fix_point", -126, 126);
  return rule;
}

xrt::xclbin read_xclbin_field(const FieldReader& fields) {
  if (fields.type("xclbin") != TBUF_FIELD_BYTES) {
    return xrt_backend::read_xclbin(std::string(fields.text("xclbin")));
  }
  const std::span<const std::byte> bytes = fields.values<std::byte>("xclbin");
  const auto* first = reinterpret_cast<const char*>(bytes.data());
  return xrt_backend::parse_xclbin({first, first + bytes.size()}, "field 'xclbin'");
}

bool is_buffer(const Argument& argument) { return !usable_banks(argument.get_mems()).empty(); }

/// A stream joins two kernels, and the host gives it nothing.
bool is_scalar(const Argument& argument) {
  return argument.get_mems().empty() &&
         argument.get_host_type().find("stream") == std::string::npos;
}

/// Where each named buffer stands among the arguments. Every buffer must be named.
std::vector<int> find_buffers(std::vector<Argument> arguments,
                              const std::vector<std::string>& names) {
  std::erase_if(arguments, [](const Argument& argument) { return !is_buffer(argument); });
  std::vector<int> indices;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(arguments, name, &Argument::get_name);
    if (found == arguments.end()) {
      fail(ErrorCode::invalid_argument, "the kernel has no buffer argument '", name,
           "'; its buffers are: ", names_of(arguments));
    }
    indices.push_back(static_cast<int>(found->get_index()));
  }
  for (const Argument& argument : arguments) {
    if (std::ranges::count(names, argument.get_name()) != 1) {
      fail(ErrorCode::invalid_argument, "name the kernel's buffer argument '", argument.get_name(),
           "' once, in the field 'inputs' or 'outputs'");
    }
  }
  return indices;
}

}  // namespace

Kernel::Kernel(const FieldReader& fields)
    : xclbin(read_xclbin_field(fields)),
      banks(usable_banks(xclbin.get_mems())),
      buffer_names(read_names(fields, "inputs")),
      input_count(buffer_names.size()),
      per_item(read_integer(fields, "per_item", 0, 1) == 1),
      timeout(read_integer(fields, "timeout_ms", 0, INT32_MAX).value_or(0)) {
  const std::string selector(fields.text("kernel"));
  name = selector.substr(0, selector.find(':'));
  const xrt::xclbin::kernel kernel = xclbin.get_kernel(name);
  if (!kernel) {
    fail(ErrorCode::invalid_argument, "the xclbin has no kernel '", name,
         "'; its kernels are: ", names_of(xclbin.get_kernels()));
  }

  std::vector<std::string> known{"xclbin", "kernel", "inputs", "outputs", "per_item", "timeout_ms"};
  for (const std::string& output : read_names(fields, "outputs")) {
    buffer_names.push_back(output);
    output_rules.push_back(read_output_rule(fields, output));
    known.insert(known.end(), {output + ".dtype", output + ".shape", output + ".fix_point"});
  }
  std::vector<Argument> arguments = kernel.get_args();
  buffer_indices = find_buffers(arguments, buffer_names);
  if (output_rules.empty()) {
    fail(ErrorCode::invalid_argument, "name the buffers that the kernel writes in 'outputs'");
  }

  std::erase_if(arguments, [](const Argument& argument) { return !is_scalar(argument); });
  for (const Argument& argument : arguments) known.push_back(argument.get_name() + ".value");
  fields.allow_only(known);
  for (const Argument& argument : arguments) scalars.emplace_back(argument, fields, buffer_names);

  for (const xrt::xclbin::ip& unit : kernel.get_cus(selector)) {
    units.push_back({unit.get_name().substr(name.size() + 1), {}});
    for (const int index : buffer_indices) {
      units.back().wiring.push_back(usable_banks(unit.get_arg(index).get_mems()));
    }
  }
  if (units.empty()) {
    fail(ErrorCode::invalid_argument, "'", selector,
         "' names no compute unit; the kernel's are: ", names_of(kernel.get_cus()));
  }
}

void Kernel::describe_outputs(plugin::Tensors inputs, const plugin::TensorList& outputs) const {
  if (inputs.size() != input_count) {
    fail(ErrorCode::invalid_argument, "the field 'inputs' names ", input_count,
         " of the kernel's arguments, and the step gives ", inputs.size(), " tensors");
  }
  for (std::size_t i = 0; i < output_rules.size(); ++i) {
    const OutputRule& rule = output_rules[i];
    const std::string& output_name = buffer_names[input_count + i];
    if (inputs.empty() && !(rule.dtype && rule.shape)) {
      fail(ErrorCode::invalid_argument, "with no input to follow, set the fields '", output_name,
           ".dtype' and '", output_name, ".shape'");
    }
    const tbuf_tensor model = inputs.empty() ? plugin::make_tensor(*rule.dtype, {}) : *inputs[0];
    tbuf_tensor output = model;
    if (rule.dtype || rule.shape || rule.fix_point) {
      output = plugin::make_tensor(rule.dtype.value_or(model.dtype), {});
      const std::vector<std::int64_t> shape =
          rule.shape.value_or(std::vector(model.shape, model.shape + model.rank));
      for (const std::int64_t size : shape) {
        if (size < 0 && output.rank >= model.rank) {
          fail(ErrorCode::invalid_argument, "field '", output_name, ".shape' has -1 on axis ",
               output.rank, ", which the first input lacks; give that size");
        }
        output.shape[output.rank] = size < 0 ? model.shape[output.rank] : size;
        ++output.rank;
      }
      if (!rule.shape) {
        output.layout = model.layout;
        output.format = model.format;
      }
    }
    if (rule.fix_point) {
      output.quantization = TBUF_QUANTIZATION_FIX_POINT;
      output.fix_point = *rule.fix_point;
    }
    output.name = output_name.c_str();
    outputs.add(output);
  }
}

}  // namespace tbuf::xrt_kernel
