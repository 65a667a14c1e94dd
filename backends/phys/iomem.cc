#include "backends/phys/iomem.h"

#include <algorithm>
#include <locale>
#include <sstream>

namespace tbuf::phys {

MemoryUse memory_use(const std::string& iomem, Extent extent) {
  bool has_addresses = false;
  std::uint64_t in_ram = 0;
  std::uint64_t reserved = 0;
  bool under_ram = false;

  // Each line is "first-last : name", indented by two spaces for each entry that holds it.
  std::istringstream lines(iomem);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    fields.imbue(std::locale::classic());
    std::uint64_t first = 0;
    std::uint64_t last = 0;
    char mark = 0;
    std::string name;
    if (!std::getline(fields >> std::hex >> first >> mark >> last >> mark >> std::ws, name)) {
      continue;
    }
    has_addresses |= last != 0;

    const std::uint64_t from = std::max(first, extent.address);
    const std::uint64_t to = std::min(last, extent.address + extent.size - 1);
    const std::uint64_t shared = from <= to ? to - from + 1 : 0;
    const std::size_t indent = line.find_first_not_of(' ');
    if (indent == 0) under_ram = false;
    if (name.starts_with("System RAM")) {
      under_ram = true;
      in_ram += shared;
    } else if (under_ram && indent == 2 && (name == "reserved" || name == "Reserved")) {
      reserved += shared;
    }
  }

  if (!has_addresses) return MemoryUse::unknown;
  if (reserved < in_ram) return MemoryUse::kernel_ram;
  return in_ram == extent.size ? MemoryUse::reserved_ram : MemoryUse::outside_ram;
}

}  // namespace tbuf::phys
