#include "examples/cameras/camera.h"

#include <gst/app/gstappsink.h>

#include <stdexcept>
#include <tbuf/interop/gstreamer.hpp>

namespace cameras {

Camera Camera::test_pattern(const std::string& pattern) {
  return {pattern, "videotestsrc name=source ! video/x-raw,format=NV12,width=1280,height=720",
          "pattern"};
}

Camera Camera::file(const std::string& path) {
  // videoconvert passes on untouched what is already in one of these formats.
  return {path,
          "filesrc name=source ! decodebin ! videoconvert ! "
          "video/x-raw,format={NV12,NV21,I420,YV12,YUY2,UYVY,RGB,BGR,RGBA,BGRA,RGBx,BGRx,GRAY8}",
          "location"};
}

Camera::Camera(std::string name, const std::string& source, const char* property)
    : name_(std::move(name)) {
  const std::string text = source + " ! appsink name=sink sync=false max-buffers=2";
  g_autoptr(GError) error = nullptr;
  pipeline_.reset(gst_parse_launch(text.c_str(), &error));
  if (error != nullptr) throw std::runtime_error(name_ + ": " + error->message);

  g_autoptr(GstElement) first = gst_bin_get_by_name(GST_BIN(pipeline_.get()), "source");
  g_autoptr(GstElement) last = gst_bin_get_by_name(GST_BIN(pipeline_.get()), "sink");
  gst_util_set_object_arg(G_OBJECT(first), property, name_.c_str());
  sink_ = last;
  tbuf::accept_padded_frames(sink_);
  gst_element_set_state(pipeline_.get(), GST_STATE_PLAYING);  // `next` reports a failure.
}

std::optional<tbuf::Frame> Camera::next() {
  GstAppSink* const sink = GST_APP_SINK(sink_);
  g_autoptr(GstBus) bus = gst_element_get_bus(pipeline_.get());
  while (true) {
    g_autoptr(GstSample) sample = gst_app_sink_try_pull_sample(sink, 100 * GST_MSECOND);
    if (sample != nullptr) return tbuf::frame_from_gstreamer(sample);

    const bool has_ended = gst_app_sink_is_eos(sink);
    if (g_autoptr(GstMessage) message = gst_bus_pop_filtered(bus, GST_MESSAGE_ERROR)) {
      g_autoptr(GError) error = nullptr;
      gst_message_parse_error(message, &error, nullptr);
      throw std::runtime_error(name_ + ": " + error->message);
    }
    if (has_ended) return std::nullopt;
  }
}

void Camera::Stop::operator()(GstElement* pipeline) const {
  gst_element_set_state(pipeline, GST_STATE_NULL);
  gst_object_unref(pipeline);
}

}  // namespace cameras
