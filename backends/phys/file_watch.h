#pragma once

#include "backends/phys/system.h"

namespace tbuf::phys {

/// Tells when a file, such as a dma-buf, has lost its last descriptor, mapping and driver, in every
/// process. It does not keep the file open.
class FileWatch {
 public:
  explicit FileWatch(const Descriptor& file);

  /// It stays false if the system does not tell.
  bool has_ended() const;

 private:
  Descriptor epoll_;
};

}  // namespace tbuf::phys
