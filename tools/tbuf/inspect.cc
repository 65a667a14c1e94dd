#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tools/tbuf/commands.h"
#include "tools/tbuf/output.h"

namespace tbuf::command {
namespace {

constexpr std::size_t values_shown = 6;

/// Numbers as text, with the fewest digits that give them back.
struct Summary {
  std::vector<std::string> range;  ///< The least and the greatest, if any is a number.
  std::size_t nans = 0;
  std::vector<std::string> first;
};

/// `Wide` holds every value of the buffer's dtype.
template <class Wide>
Summary summarize_as(TensorBuffer& buffer) {
  const DType dtype = buffer.get_tensor()->get_dtype();
  const std::size_t count = buffer.get_tensor()->get_element_num();
  Summary summary;
  Wide low{};
  Wide high{};
  bool has_number = false;
  std::vector<Wide> values;
  for (std::size_t done = 0; done < count; done += values.size()) {
    values.resize(std::min<std::size_t>(count - done, 1 << 16));
    const TensorDesc part("part", {std::ssize(values)}, dtype);
    TensorBuffer::copy_tensor_buffer(
        buffer.view(part, done * bit_width(dtype) / 8).get(),
        TensorBuffer::wrap_host(part.with_dtype(dtype_of<Wide>()), values.data()).get());
    for (const Wide value : values) {
      if (summary.first.size() < values_shown) summary.first.push_back(concat(value));
      if (std::isnan(value)) {
        ++summary.nans;
        continue;
      }
      if (!std::exchange(has_number, true)) low = high = value;
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  if (has_number) summary.range = {concat(low), concat(high)};
  return summary;
}

Summary summarize(TensorBuffer& buffer) {
  const DType dtype = buffer.get_tensor()->get_dtype();
  if (dtype == DType::float64) return summarize_as<double>(buffer);
  if (dtype == DType::uint64) return summarize_as<std::uint64_t>(buffer);
  return is_floating_point(dtype) ? summarize_as<float>(buffer)
                                  : summarize_as<std::int64_t>(buffer);
}

/// JSON has no NaN or infinity, so those stay text.
Json number(const std::string& text) { return Json::accept(text) ? Json::parse(text) : Json(text); }

Json as_json(const TensorDesc& desc, const Summary& summary) {
  Json first = Json::array();
  for (const std::string& text : summary.first) first.push_back(number(text));
  return {{"name", desc.get_name()},
          {"dtype", to_string(desc.get_dtype())},
          {"shape", desc.get_shape()},
          {"bytes", desc.get_data_size()},
          {"min", summary.range.empty() ? Json() : number(summary.range[0])},
          {"max", summary.range.empty() ? Json() : number(summary.range[1])},
          {"nans", summary.nans},
          {"first", first}};
}

std::vector<std::string> as_row(const TensorDesc& desc, const Summary& summary) {
  std::vector<std::string> range;
  if (!summary.range.empty()) range.push_back(summary.range[0] + " to " + summary.range[1]);
  if (summary.nans > 0) range.push_back(concat(summary.nans, " NaN"));
  return {desc.get_name(), to_string(desc.get_dtype()), bracketed(desc.get_shape()),
          range.empty() ? "none" : join(range),
          join(summary.first) + (desc.get_element_num() > values_shown ? ", ..." : "")};
}

}  // namespace

void inspect(const InspectFlags& flags) {
  const TensorFile file = open_source(flags.source);
  const Device cpu = Device::open("cpu");
  Json document = Json::array();
  Table table{{"NAME", "DTYPE", "SHAPE", "RANGE", "FIRST VALUES"}};
  // A tensor of a type that the library lacks fails the command, but hides none of the others.
  std::optional<Error> unsupported;
  for (const std::string& name : file.names()) {
    try {
      const auto buffer = file.load(name, cpu);
      const Summary summary = summarize(*buffer);
      document.push_back(as_json(*buffer->get_tensor(), summary));
      table.push_back(as_row(*buffer->get_tensor(), summary));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported || file.names().size() == 1) throw;
      if (!unsupported) unsupported = error;
      document.push_back({{"name", name}, {"error", error.what()}});
      table.push_back({name, "unsupported"});
    }
  }
  flags.json ? print_json(document) : print_table(table);
  if (unsupported) throw Error(*unsupported);
}

}  // namespace tbuf::command
