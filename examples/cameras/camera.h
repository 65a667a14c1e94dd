#pragma once

#include <gst/gst.h>
#include <tbuf/tbuf.h>

#include <memory>
#include <optional>
#include <string>

namespace cameras {

/// A running GStreamer pipeline that gives frames. It works a few frames ahead of its reader.
class Camera {
 public:
  /// One of videotestsrc's patterns, as 720p NV12 with no end.
  static Camera test_pattern(const std::string& pattern);
  /// Any video that the installed plugins decode.
  static Camera file(const std::string& path);

  const std::string& name() const { return name_; }

  /// Waits for the next frame, and gives none at the end. Throws if the pipeline fails.
  std::optional<tbuf::Frame> next();

 private:
  struct Stop {
    void operator()(GstElement* pipeline) const;
  };

  /// `source` begins with an element named "source", whose `property` is set to `name`.
  Camera(std::string name, const std::string& source, const char* property);

  std::string name_;
  std::unique_ptr<GstElement, Stop> pipeline_;
  GstElement* sink_ = nullptr;  // The pipeline owns it.
};

}  // namespace cameras
