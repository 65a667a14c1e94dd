#include "backends/xrt/program.h"

#include <mutex>

#include "backends/xrt/runtime.h"

namespace tbuf::xrt_backend {

Program::Program(xrt::device card, const xrt::xclbin& xclbin) : card_(std::move(card)) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  try {
    load(xclbin);
  } catch (...) {
    rethrow(ErrorCode::unavailable,
            plugin::concat("the card refused xclbin ", xclbin.get_uuid().to_string()),
            "it must be built for the card's platform, and no process may still hold devices, "
            "buffers or kernels of another xclbin there");
  }
}

#ifdef TBUF_XRT_HAS_HW_CONTEXT

// The driver downloads the xclbin for a context only if the card runs another.
void Program::load(const xrt::xclbin& xclbin) {
  context_ = xrt::hw_context(card_, card_.register_xclbin(xclbin));
}

xrt::kernel Program::open_kernel(const std::string& units) const { return {context_, units}; }

#else

namespace {

// Neither half tells alone. Another process may have programmed the card, which leaves this handle
// without the metadata that kernels need. And from 2.14 a handle keeps the metadata of every xclbin
// that it ever loaded (xrt_core::device::get_xclbin).
bool has_loaded(const xrt::device& card, const xrt::uuid& uuid) {
  try {
    return card.get_xclbin_uuid() == uuid &&
           card.get_xclbin_section<const char*>(EMBEDDED_METADATA, uuid) != nullptr;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

void Program::load(const xrt::xclbin& xclbin) {
  uuid_ = xclbin.get_uuid();
  if (!has_loaded(card_, uuid_)) card_.load_xclbin(xclbin);
}

xrt::kernel Program::open_kernel(const std::string& units) const { return {card_, uuid_, units}; }

#endif

}  // namespace tbuf::xrt_backend
