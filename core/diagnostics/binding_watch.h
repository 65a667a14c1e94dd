#pragma once

#include <memory>

#include "core/diagnostics/access_watch.h"

namespace tbuf::detail {

/// Finds the uploads, or the downloads, that the program forgets for one binding of a BufferManager
/// on a sanitizer. Both sides are whole slots, and the watch keeps their memory alive.
class BindingWatch : public AccessWatch {
 public:
  using Ref = std::shared_ptr<BindingWatch>;

  static Ref of_input(const Use& host, const Use& device);
  /// `earlier` is the watch of the same host side with another device side, or null.
  static Ref of_output(const Use& host, const Use& device, const BindingWatch* earlier);

  /// Call this when the manager has copied the host's side to the device, or has queued that.
  virtual void note_upload() {}

 protected:
  BindingWatch(const Use& host, const Use& device) : host_(host), device_(device) {}

  const Use host_;
  const Use device_;
  /// The library has written the side that needs the transfer, or has queued that.
  bool was_ever_transferred_ = false;

 private:
  static Ref share(std::unique_ptr<BindingWatch> watch);
};

}  // namespace tbuf::detail
