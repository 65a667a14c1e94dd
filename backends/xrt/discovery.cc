#include "backends/xrt/discovery.h"

#include <experimental/xrt_system.h>
#include <xrt/xrt_bo.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "backends/xrt/runtime.h"

namespace tbuf::xrt_backend {
namespace {

using plugin::concat;
using plugin::fail;

constexpr const char* no_card =
    "XRT sees no card; check that its driver (xocl or zocl) is loaded, and that `xrt-smi examine` "
    "or `xbutil examine` lists the card";

std::string_view emulation_mode() {
  const char* mode = std::getenv("XCL_EMULATION_MODE");
  return mode != nullptr ? mode : "";
}

std::uint32_t count_cards() {
  // Without Vitis, XRT's emulators end the process.
  if (emulation_mode().ends_with("_emu") && std::getenv("XILINX_VITIS") == nullptr) {
    fail(ErrorCode::unavailable, "XCL_EMULATION_MODE=", emulation_mode(),
         " needs Vitis; source its settings64.sh, or unset XCL_EMULATION_MODE");
  }
  try {
    const std::uint32_t count = xrt::system::enumerate_devices();
    watch_for_exit();
    return count;
  } catch (...) {
    rethrow(ErrorCode::unavailable, "XRT cannot start",
            "source XRT's setup.sh, or set XILINX_XRT to the folder that holds its lib/");
  }
}

/// Empty if the card does not say.
template <xrt::info::device key>
std::string ask(const xrt::device& card) {
  try {
    return card.get_info<key>();
  } catch (const std::exception&) {
    return {};
  }
}

std::uint32_t find_by_pci_address(std::string_view selector, std::uint32_t count) {
  std::string wanted = std::ranges::count(selector, ':') == 1 ? "0000:" : "";
  for (const unsigned char letter : selector) wanted += static_cast<char>(std::tolower(letter));
  std::string seen;
  for (std::uint32_t index = 0; index < count; ++index) {
    std::string address = "cannot be opened";
    try {
      address = ask<xrt::info::device::bdf>(open_card(index));
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it may be someone else's card.
    }
    if (address == wanted) return index;
    seen += concat(seen.empty() ? "" : ", ", "xrt:", index, " (", address, ")");
  }
  fail(ErrorCode::unavailable, "no card has the PCI address ", wanted, "; name one of ", seen);
}

/// XRT also lists a Ryzen AI NPU, which has no banks, and a card that no xclbin has given any.
std::string why_it_cannot_allocate(const xrt::device& card) {
  try {
    const xrt::bo probe(card, 4096, xrt::bo::flags::normal, 0);
    return {};
  } catch (const std::exception&) {
    return "it cannot allocate in bank 0; open an FPGA with xclbin=FILE or bank=N. An NPU is not "
           "supported";
  }
}

}  // namespace

void list_cards(const plugin::DeviceList& list) {
  const std::uint32_t count = count_cards();
  if (count == 0 && emulation_mode() == "noop") {
    list.add("0", "XRT's noop mode",
             "XCL_EMULATION_MODE=noop has no card and computes nothing; xrt:0 opens only by name");
  } else if (count == 0) {
    fail(ErrorCode::unavailable, no_card);
  }
  for (std::uint32_t index = 0; index < count; ++index) {
    try {
      const xrt::device card = open_card(index);
      list.add(concat(index), describe(card), why_it_cannot_allocate(card));
    } catch (const Error& failure) {
      list.add(concat(index), "XRT card", failure.what());
    }
  }
}

std::uint32_t find_card(const plugin::Uri& uri) {
  const bool by_address = uri.selector().find(':') != std::string_view::npos;
  const std::uint32_t index = by_address ? 0 : uri.ordinal();
  const std::uint32_t count = std::max(count_cards(), emulation_mode() == "noop" ? 1U : 0U);
  if (count == 0) fail(ErrorCode::unavailable, no_card);
  if (by_address) return find_by_pci_address(uri.selector(), count);
  if (index >= count) {
    fail(ErrorCode::unavailable, "there is no card ", index, "; XRT sees ", count,
         ", so the last is xrt:", count - 1);
  }
  return index;
}

xrt::device open_card(std::uint32_t index) {
  try {
    return xrt::device(index);
  } catch (...) {
    rethrow(ErrorCode::unavailable, concat("XRT cannot open card ", index),
            "check that you may write its /dev/dri/renderD* file, as the group 'render' may");
  }
}

std::string describe(const xrt::device& card) {
  if (is_noop(card)) return "XRT's noop mode";
  const std::string address = is_embedded(card) ? "" : ask<xrt::info::device::bdf>(card);
  return concat(ask<xrt::info::device::name>(card), address.empty() ? "" : " at ", address);
}

// XRT's library for them answers with zeros (edge/user/device_linux.cpp), which on a PCI bus is
// the address of the host bridge. An emulated PCIe card has no true address either.
bool is_embedded(const xrt::device& card) {
  if (emulation_mode().ends_with("_emu"))
    return std::filesystem::exists("/sys/bus/platform/drivers/zocl-drm");
  return ask<xrt::info::device::bdf>(card) == "0000:00:00.0";
}

bool is_noop(const xrt::device& card) {
  return emulation_mode() == "noop" && ask<xrt::info::device::name>(card).empty();
}

}  // namespace tbuf::xrt_backend
