#include "backends/xrt/xclbin.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "backends/xrt/runtime.h"

namespace tbuf::xrt_backend {
namespace {

using plugin::concat;
using plugin::fail;

constexpr const char* link_remedy = "give the file that `v++ --link` wrote";

// XRT trusts the section table, and would read past the end of a file that was cut short.
bool holds_its_sections(const std::vector<char>& bytes) {
  axlf_header header;
  std::memcpy(&header, bytes.data() + offsetof(axlf, m_header), sizeof header);
  if (header.m_length > bytes.size()) return false;
  for (std::uint64_t i = 0; i < header.m_numSections; ++i) {
    axlf_section_header section;
    const std::uint64_t at = offsetof(axlf, m_sections) + i * sizeof section;
    if (at + sizeof section > bytes.size()) return false;
    std::memcpy(&section, bytes.data() + at, sizeof section);
    if (section.m_sectionOffset > bytes.size() ||
        section.m_sectionSize > bytes.size() - section.m_sectionOffset) {
      return false;
    }
  }
  return true;
}

}  // namespace

xrt::xclbin parse_xclbin(const std::vector<char>& bytes, const std::string& name) {
  if (bytes.size() < sizeof(axlf) || !std::string_view(bytes.data(), 7).starts_with("xclbin2")) {
    fail(ErrorCode::invalid_argument, name, " is not an xclbin; ", link_remedy);
  }
  if (!holds_its_sections(bytes)) {
    fail(ErrorCode::invalid_argument, name, " is cut short at ", bytes.size(),
         " bytes; copy it again");
  }
  try {
    return xrt::xclbin(bytes);
  } catch (...) {
    rethrow(ErrorCode::invalid_argument, concat("XRT cannot read ", name), link_remedy);
  }
}

xrt::xclbin read_xclbin(const std::string& path) {
  std::error_code failure;
  const std::uintmax_t size = std::filesystem::file_size(path, failure);
  std::vector<char> bytes(failure ? 0 : size);
  if (failure || !std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    fail(ErrorCode::io, "cannot read the xclbin '", path,
         "': ", failure ? failure.message() : std::generic_category().message(errno), "; ",
         link_remedy);
  }
  return parse_xclbin(bytes, concat("'", path, "'"));
}

Bank::Bank(const xrt::xclbin::mem& memory)
    : index(memory.get_index()),
      tag(memory.get_tag()),
      base(memory.get_base_address()),
      size(memory.get_size_kb() * 1024),
      // Vitis gives host memory the type of DRAM, and only the tag tells them apart.
      is_host_memory(memory.get_type() == xrt::xclbin::mem::memory_type::host ||
                     tag.starts_with("HOST")) {}

std::vector<Bank> usable_banks(const std::vector<xrt::xclbin::mem>& memories) {
  using Type = xrt::xclbin::mem::memory_type;
  std::vector<Bank> banks;
  for (const xrt::xclbin::mem& memory : memories) {
    const Type type = memory.get_type();
    if (memory.get_used() && type != Type::streaming && type != Type::streaming_connection) {
      banks.emplace_back(memory);
    }
  }
  std::ranges::sort(banks, {}, &Bank::index);
  return banks;
}

std::string to_string(const std::vector<Bank>& banks) {
  std::string text;
  for (const Bank& bank : banks) {
    text += concat(text.empty() ? "" : ", ", "bank ", bank.index, " (", bank.tag, ")");
  }
  return text.empty() ? "no bank" : text;
}

std::uint32_t bank_of(const xrt::bo& object) {
  return object.get_memory_group() & 0xFFFF;  // Newer XRT keeps a slot number above it.
}

}  // namespace tbuf::xrt_backend
