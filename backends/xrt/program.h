#pragma once

#include <xrt/xrt_device.h>
#include <xrt/xrt_kernel.h>

#include <string>

// XRT has had hardware contexts since 2.15, and has since deprecated the calls that they replace.
#if __has_include(<xrt/xrt_hw_context.h>)
#include <xrt/xrt_hw_context.h>
#define TBUF_XRT_HAS_HW_CONTEXT
#endif

namespace tbuf::xrt_backend {

/// An xclbin on a card. Where XRT has hardware contexts this holds one, and the card then takes no
/// other xclbin while it lives.
class Program {
 public:
  /// Programs the card, unless it already runs this xclbin.
  Program(xrt::device card, const xrt::xclbin& xclbin);

  /// `units` is "name", or "name:{unit,unit}". It throws what XRT throws.
  xrt::kernel open_kernel(const std::string& units) const;

 private:
  void load(const xrt::xclbin& xclbin);

  xrt::device card_;
#ifdef TBUF_XRT_HAS_HW_CONTEXT
  xrt::hw_context context_;
#else
  xrt::uuid uuid_;
#endif
};

}  // namespace tbuf::xrt_backend
