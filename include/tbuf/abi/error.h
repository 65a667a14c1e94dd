#pragma once

#include <stdexcept>
#include <string>

#include "tbuf/abi/base.h"

namespace tbuf {

enum class ErrorCode : std::int32_t {
  invalid_argument = TBUF_INVALID_ARGUMENT,
  out_of_range = TBUF_OUT_OF_RANGE,
  unavailable = TBUF_UNAVAILABLE,  ///< The hardware, driver or privilege is not here.
  unsupported = TBUF_UNSUPPORTED,  ///< It is here, and cannot do that.
  out_of_memory = TBUF_OUT_OF_MEMORY,
  io = TBUF_IO,
  device = TBUF_DEVICE,  ///< The destination's contents are undefined afterwards.
  hazard = TBUF_HAZARD,  ///< `sim` found a fault in the program.
};

/// The library's one exception. Header-only, so that plugins throw it without linking libtbuf.
class TBUF_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace tbuf
