// Stands in for dlpack.cc where DLPack's header was not found, so every build has the same symbols.
#include "core/base/text.h"
#include "tbuf/io/dlpack.h"

namespace tbuf {
namespace {

[[noreturn]] void refuse() {
  fail(ErrorCode::unsupported,
       "this libtbuf.so was built without DLPack; install its header (1.1 or later), name the "
       "prefix in DLPACK_PATH, and build again");
}

}  // namespace

std::unique_ptr<TensorBuffer> from_dlpack(DLManagedTensorVersioned*, const DLPackImport&) {
  refuse();
}
std::unique_ptr<TensorBuffer> from_dlpack(DLManagedTensor*, const DLPackImport&) { refuse(); }
DLManagedTensorVersioned* to_dlpack(TensorBuffer&, const std::optional<Stream>&) { refuse(); }
DLManagedTensor* to_legacy_dlpack(TensorBuffer&, const std::optional<Stream>&) { refuse(); }

}  // namespace tbuf
