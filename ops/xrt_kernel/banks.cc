#include "ops/xrt_kernel/banks.h"

#include <algorithm>

namespace tbuf::xrt_kernel {
namespace {

using plugin::concat;
using plugin::fail;
using xrt_backend::Bank;

/// The value of a key in a canonical URI, or "".
std::string_view option(std::string_view uri, std::string_view key) {
  for (const char* separator : {"?", "&"}) {
    const std::string prefix = concat(separator, key, "=");
    if (const std::size_t at = uri.find(prefix); at != uri.npos) {
      const std::string_view rest = uri.substr(at + prefix.size());
      return rest.substr(0, rest.find('&'));
    }
  }
  return {};
}

/// The bank that holds it, unless it is a bare address in none of the xclbin's.
std::optional<std::uint32_t> find_bank(const Kernel& kernel, const tbuf_location& location) {
  if (location.native != 0) {
    return xrt_backend::bank_of(*reinterpret_cast<const xrt::bo*>(location.native));
  }
  for (const Bank& bank : kernel.banks) {
    if (bank.contains(location.address)) return bank.index;
  }
  return std::nullopt;
}

// On Zynq, banks are ports into one memory, so an address can lie in several.
bool reaches(const Kernel& kernel, const std::vector<Bank>& wired, const tbuf_location& location) {
  const std::optional<std::uint32_t> home = find_bank(kernel, location);
  return !home || std::ranges::any_of(wired, [&](const Bank& bank) {
    return bank.index == *home || bank.contains(location.address);
  });
}

std::size_t count_reached(const Kernel& kernel, const ComputeUnit& unit,
                          std::span<const Buffer> buffers) {
  std::size_t count = 0;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    count += reaches(kernel, unit.wiring[i], buffers[i].location) ? 1 : 0;
  }
  return count;
}

[[noreturn]] void refuse(const Kernel& kernel, std::span<const Buffer> buffers) {
  const ComputeUnit& nearest = *std::ranges::max_element(
      kernel.units, {}, [&](const auto& unit) { return count_reached(kernel, unit, buffers); });
  std::size_t i = 0;
  while (reaches(kernel, nearest.wiring[i], buffers[i].location)) ++i;
  const std::uint32_t home = *find_bank(kernel, buffers[i].location);
  const auto known = std::ranges::find(kernel.banks, home, &Bank::index);
  const std::vector<Bank>& wired = nearest.wiring[i];
  fail(ErrorCode::invalid_argument, "'", buffers[i].tensor_name, "' is in ",
       known != kernel.banks.end() ? to_string(std::vector{*known}) : concat("bank ", home),
       ", but argument '", kernel.buffer_names[i], "' of ", kernel.name, ":", nearest.name,
       " is wired to ", to_string(wired), "; use the runner's own buffer",
       wired.empty() ? "" : concat(", or allocate it on a device with ?bank=", wired.back().index));
}

}  // namespace

std::vector<std::string> place_buffers(const Kernel& kernel, std::string_view runner_uri) {
  const std::string_view named = option(runner_uri, "bank");
  const auto is_named = [&](const Bank& bank) {
    return named == bank.tag || named == concat(bank.index) ||
           (named.empty() && bank.index == 0 && option(runner_uri, "xclbin").empty());
  };
  const auto has_named = [&](const std::vector<Bank>& wired) {
    const auto own = std::ranges::find_if(kernel.banks, is_named);
    return own != kernel.banks.end() &&
           std::ranges::any_of(wired, [&](const Bank& bank) { return bank.is_same_memory(*own); });
  };
  const ComputeUnit& unit = *std::ranges::max_element(kernel.units, {}, [&](const auto& each) {
    return std::ranges::count_if(each.wiring, has_named);
  });

  std::vector<std::string> uris;
  for (const std::vector<Bank>& wired : unit.wiring) {
    std::string& uri = uris.emplace_back();
    if (wired.empty() || has_named(wired)) continue;
    // Where a port spans several HBM banks, the last entry is the group of them all. Banks that are
    // one memory go by the first's index, so that all steps agree on it.
    const Bank& bank = *std::ranges::find_if(
        kernel.banks, [&](const Bank& each) { return each.is_same_memory(wired.back()); });
    uri = concat(runner_uri.substr(0, runner_uri.find('?')), "?bank=", bank.index);
    if (bank.is_host_memory) uri += "&host_only=1";
    for (const std::string_view key : {"cacheable", "pool"}) {
      const std::string_view value = option(runner_uri, key);
      if (!value.empty() && !bank.is_host_memory) uri += concat("&", key, "=", value);
    }
  }
  return uris;
}

Units select_units(const Kernel& kernel, std::span<const Buffer> buffers) {
  std::string names;
  std::vector<bool> take_object(buffers.size(), true);
  for (const ComputeUnit& unit : kernel.units) {
    if (count_reached(kernel, unit, buffers) != buffers.size()) continue;
    names += concat(names.empty() ? "" : ",", unit.name);
    for (std::size_t i = 0; i < buffers.size(); ++i) {
      const tbuf_location& location = buffers[i].location;
      take_object[i] =
          take_object[i] && location.native != 0 &&
          std::ranges::count(unit.wiring[i], *find_bank(kernel, location), &Bank::index) != 0;
    }
  }
  if (names.empty()) refuse(kernel, buffers);
  return {concat(kernel.name, ":{", names, "}"), std::move(take_object)};
}

}  // namespace tbuf::xrt_kernel
