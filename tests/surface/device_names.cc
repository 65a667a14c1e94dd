// A program that uses each public name for devices that release 2 added.
#include <tbuf/tbuf.h>

static_assert(static_cast<int>(tbuf::AddressSpace::vulkan) == 6);
static_assert(static_cast<int>(tbuf::MemoryHandle::Type::opaque_fd) == 6);

int main() {
  using namespace tbuf;
  if ((Device::open("cpu").backend_table().flags & TBUF_BACKEND_ADOPTS) != 0) return 1;
  try {
    Device::adopt("cpu", 1);
  } catch (const Error& error) {
    return error.code() == ErrorCode::unsupported ? 0 : 1;
  }
  return 1;
}
