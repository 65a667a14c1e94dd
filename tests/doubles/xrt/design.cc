#include "tests/doubles/xrt/design.h"

#include <xclbin.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "tbuf/abi/failure.h"

namespace tbuf::xrt_layer {
namespace {

using plugin::concat;
using plugin::Hex;

constexpr std::size_t register_offset(std::size_t argument) { return 0x10 + argument * 0xC; }
constexpr std::uint64_t unit_base(std::size_t unit) { return 0x1800000 + unit * 0x10000; }

struct Invocation {
  const std::uint32_t* registers;
  const std::vector<unsigned>& wiring;
  bool on_zynq;
  const Memory& memory;

  template <class T>
  T scalar(std::size_t argument) const {
    T value;
    std::memcpy(&value, registers + register_offset(argument) / 4, sizeof value);
    return value;
  }

  template <class T>
  T* buffer(std::size_t argument, std::size_t count) const {
    const auto address = scalar<std::uint64_t>(argument);
    if (address - bank_base(on_zynq ? 0 : wiring[argument]) >= bank_size)
      throw std::out_of_range("wrong bank");
    return reinterpret_cast<T*>(memory(address, count * sizeof(T)));
  }
};

void axpy(const Invocation& call) {
  const auto count = call.scalar<std::uint32_t>(4);
  const float* x = call.buffer<float>(0, count);
  const float* y = call.buffer<float>(1, count);
  float* sum = call.buffer<float>(2, count);
  for (std::size_t i = 0; i < count; ++i) sum[i] = call.scalar<float>(3) * x[i] + y[i];
}

void shift(const Invocation& call) {
  const auto count = call.scalar<std::uint64_t>(3);
  const std::uint8_t* in = call.buffer<std::uint8_t>(0, count);
  std::uint8_t* out = call.buffer<std::uint8_t>(1, count);
  for (std::size_t i = 0; i < count; ++i) out[i] = in[i] + call.scalar<std::int16_t>(2);
}

void tally(const Invocation& call) {
  const auto count = call.scalar<std::int32_t>(2);
  const std::uint8_t* bytes = call.buffer<std::uint8_t>(0, count);
  std::uint32_t* counts = call.buffer<std::uint32_t>(1, 256);
  std::fill_n(counts, 256, 0);
  for (int i = 0; i < count; ++i) ++counts[bytes[i]];
}

struct Argument {
  const char* name;
  std::string type;
  unsigned size = 8;
};

struct Kernel {
  const char* name;
  void (*body)(const Invocation&);
  std::vector<Argument> arguments;           ///< The buffers come first.
  std::vector<std::vector<unsigned>> units;  ///< Each one's bank for each buffer.
};

const std::vector<Kernel>& kernels() {
  static const std::vector<Kernel> all{
      {"axpy",
       axpy,
       {{"x", "const float*"},
        {"y", "const float*"},
        {"sum", "float*"},
        {"a", "float", 4},
        {"count", "unsigned int", 4}},
       {{0, 1, 1}}},
      {"shift",
       shift,
       {{"in", "const char*"}, {"out", "char*"}, {"delta", "short", 4}, {"count", "unsigned long"}},
       {{0, 0}, {1, 1}}},
      {"tally",
       tally,
       {{"bytes", "const unsigned char*"}, {"counts", "unsigned int*"}, {"count", "int", 4}},
       {{1, 3}}},
  };
  return all;
}

template <class T>
std::string bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// A section that is a count, and then its entries.
template <class Entry>
std::string table(const std::vector<Entry>& entries) {
  std::string bytes = bytes_of(static_cast<std::int32_t>(entries.size()));
  bytes.resize(std::max(bytes.size(), alignof(Entry)));
  for (const Entry& entry : entries) bytes += bytes_of(entry);
  return bytes;
}

std::string memory_section(bool for_zynq) {
  std::vector<mem_data> entries;
  for (const BankDesign& bank : banks) {
    mem_data entry{};
    entry.m_type = MEM_DRAM;
    entry.m_used = bank.is_used ? 1 : 0;
    entry.m_size = bank_size / 1024;
    entry.m_base_address = bank_base(for_zynq ? 0 : entries.size());
    std::ranges::copy(for_zynq ? concat("HP", entries.size()) : bank.tag, entry.m_tag);
    entries.push_back(entry);
  }
  return table(entries);
}

std::string argument_xml(const Argument& argument, std::size_t index) {
  const bool is_buffer = argument.type.ends_with('*');
  return concat("<arg name='", argument.name, "' addressQualifier='", is_buffer ? 1 : 0, "' id='",
                index, "' port='", is_buffer ? "M_AXI_GMEM" : "S_AXI_CONTROL", "' size='",
                Hex{argument.size}, "' offset='", Hex{register_offset(index)},
                "' hostOffset='0x0' hostSize='", Hex{argument.size}, "' type='", argument.type,
                "'/>");
}

}  // namespace

std::string make_xclbin(std::uint8_t id, bool for_zynq) {
  std::vector<ip_data> units;
  std::vector<connection> connections;
  std::string xml = "<project name='tests'><platform><device><core>";
  for (const Kernel& kernel : kernels()) {
    xml += concat("<kernel name='", kernel.name, "' language='c' hwControlProtocol='ap_ctrl_hs'>",
                  "<port name='M_AXI_GMEM' mode='master' range='0xFFFFFFFF' dataWidth='512' ",
                  "portType='addressable' base='0x0'/>",
                  "<port name='S_AXI_CONTROL' mode='slave' range='0x1000' dataWidth='32' ",
                  "portType='addressable' base='0x0'/>");
    for (std::size_t i = 0; i < kernel.arguments.size(); ++i) {
      xml += argument_xml(kernel.arguments[i], i);
    }
    for (const std::vector<unsigned>& wiring : kernel.units) {
      const std::string instance = concat(kernel.name, "_", units.size());
      xml +=
          concat("<instance name='", instance, "'><addrRemap base='", Hex{unit_base(units.size())},
                 "' range='0x10000' port='S_AXI_CONTROL'/></instance>");
      for (std::size_t i = 0; i < wiring.size(); ++i) {
        connections.push_back(
            {static_cast<int>(i), static_cast<int>(units.size()), static_cast<int>(wiring[i])});
      }
      ip_data unit{};
      unit.m_type = IP_KERNEL;
      unit.m_base_address = unit_base(units.size());
      std::ranges::copy(concat(kernel.name, ":", instance), unit.m_name);
      units.push_back(unit);
    }
    xml += "</kernel>";
  }
  xml += "</core></device></platform></project>";

  const std::vector<std::pair<axlf_section_kind, std::string>> sections{
      {MEM_TOPOLOGY, memory_section(for_zynq)},
      {IP_LAYOUT, table(units)},
      {CONNECTIVITY, table(connections)},
      {EMBEDDED_METADATA, xml}};
  std::string file(offsetof(axlf, m_sections) + sections.size() * sizeof(axlf_section_header), 0);
  std::size_t entry_offset = offsetof(axlf, m_sections);
  for (const auto& [kind, bytes] : sections) {
    file.resize((file.size() + 7) / 8 * 8);
    axlf_section_header entry{};
    entry.m_sectionKind = kind;
    entry.m_sectionOffset = file.size();
    entry.m_sectionSize = bytes.size();
    file.replace(entry_offset, sizeof entry, bytes_of(entry));
    entry_offset += sizeof entry;
    file += bytes;
  }
  axlf top{};
  std::ranges::copy(std::string_view("xclbin2"), top.m_magic);
  top.m_signature_length = -1;
  top.m_header.m_length = file.size();
  top.m_header.m_versionMajor = 2;
  top.m_header.m_numSections = sections.size();
  std::ranges::fill(top.m_header.uuid, id);
  std::memcpy(file.data(), &top, offsetof(axlf, m_sections));
  return file;
}

void run_compute_unit(unsigned index, const std::uint32_t* registers, bool on_zynq,
                      const Memory& memory) {
  for (const Kernel& kernel : kernels()) {
    if (index < kernel.units.size())
      return kernel.body({registers, kernel.units[index], on_zynq, memory});
    index -= kernel.units.size();
  }
  throw std::out_of_range("no such compute unit");
}

}  // namespace tbuf::xrt_layer
