// Which cards XRT sees, and why it sees none.
#pragma once

#include <xrt/xrt_device.h>

#include <cstdint>
#include <string>

#include "tbuf/abi/backend_adapter.h"

namespace tbuf::xrt_backend {

void list_cards(const plugin::DeviceList& list);

/// The index of the card that the URI names by index or by PCI address.
std::uint32_t find_card(const plugin::Uri& uri);

xrt::device open_card(std::uint32_t index);

std::string describe(const xrt::device& card);

/// True on Zynq and Versal, where the host and the fabric share one memory.
bool is_embedded(const xrt::device& card);

/// True if XRT only pretends: syncs and kernels do nothing, and all objects share one address.
bool is_noop(const xrt::device& card);

}  // namespace tbuf::xrt_backend
