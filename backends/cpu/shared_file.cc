#include "backends/cpu/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tbuf/abi/failure.h"

namespace tbuf::cpu {

using plugin::fail;
using posix::describe;
using posix::Descriptor;

SharedFile::SharedFile(Descriptor file, std::uint64_t offset, std::uint64_t size,
                       std::uint64_t page_size)
    : file_(std::move(file)),
      offset_(offset),
      lead_(offset % page_size),
      mapping_(file_, offset - lead_, posix::round_up(lead_ + size, page_size)) {
  if (!mapping_) {
    fail(errno == ENOMEM ? ErrorCode::out_of_memory : ErrorCode::io, "cannot map ", size,
         " bytes of a memfd: ", describe());
  }
}

SharedFile SharedFile::create(std::uint64_t size) {
  posix::require_machine_has(size);
  Descriptor file(memfd_create("tensorbuf", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file || ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    const int error = errno;
    fail(ErrorCode::out_of_memory, "cannot make a memfd of ", size, " bytes: ", describe(error),
         error == EMFILE ? "; each shareable buffer is a descriptor, so raise `ulimit -n`" : "");
  }
  return {std::move(file), 0, size, posix::page_size()};
}

SharedFile SharedFile::import(const tbuf_handle& handle, std::uint64_t size) {
  Descriptor file = Descriptor::duplicate(handle.value);
  struct stat status{};
  // Only files that live in memory have seals.
  if (fcntl(file.get(), F_GET_SEALS) < 0 || fstat(file.get(), &status) != 0) {
    fail(ErrorCode::invalid_argument, "descriptor ", handle.value,
         " is neither a memfd nor POSIX shared memory; import a dma-buf on phys:dmabuf");
  }
  posix::require_room(handle, size, status.st_size);
  return {std::move(file), handle.offset, size, static_cast<std::uint64_t>(status.st_blksize)};
}

void SharedFile::export_to(tbuf_handle& handle) const {
  handle.value = Descriptor::duplicate(file_.get()).release();
  handle.offset = offset_;
}

}  // namespace tbuf::cpu
