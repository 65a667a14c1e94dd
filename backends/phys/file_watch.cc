// An epoll instance forgets a file just when the file ends, and /proc lists those that it knows.
#include "backends/phys/file_watch.h"

#include <sys/epoll.h>

namespace tbuf::phys {

FileWatch::FileWatch(const Descriptor& file) : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  epoll_event no_events{};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, file.get(), &no_events) != 0 || has_ended()) {
    epoll_ = Descriptor();
  }
}

bool FileWatch::has_ended() const {
  if (!epoll_) return false;
  const std::optional<std::string> listing = read_text(concat("/proc/self/fdinfo/", epoll_.get()));
  return listing && listing->find("tfd:") == std::string::npos;
}

}  // namespace tbuf::phys
