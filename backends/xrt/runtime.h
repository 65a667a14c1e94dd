// Living with the XRT library: its exceptions, and its end when the process exits.
#pragma once

#include <memory>
#include <string>

#include "tbuf/abi/failure.h"

namespace tbuf::xrt_backend {

/// Throws the exception being handled as a tbuf::Error, of `code` unless XRT's says more. The
/// message is "`action`: XRT's reason; `remedy`".
[[noreturn]] void rethrow(ErrorCode code, const std::string& action, const std::string& remedy);

/// The same for an object that the driver refused, which is `out_of_memory` unless the card is
/// lost. Up to 2.15 XRT throws std::bad_alloc for it. Later it throws a system_error that holds the
/// ioctl's -1 in place of errno (shim::xclAllocBO in pcie/linux/shim.cpp).
[[noreturn]] void rethrow_as_shortage(const std::string& action, const std::string& remedy);

inline constexpr const char* driver_log_remedy = "`dmesg` has the driver's reason";

/// Call once XRT has loaded its driver library. From that library's end on, `release` keeps.
void watch_for_exit();

/// Lets go of something that holds XRT's objects. A static buffer can outlive XRT's own statics,
/// and freeing it then would crash, so it is left to the driver.
void release(std::shared_ptr<void> holder);

/// Holds it until the process ends.
void keep_for_ever(std::shared_ptr<void> holder);

}  // namespace tbuf::xrt_backend
