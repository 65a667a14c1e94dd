#pragma once

#include <tbuf/tbuf.h>

#include <memory>
#include <string>

/// Decodes a JPEG, PNG, BMP or GIF file, and scales its middle to `height` by `width` pixels of
/// uint8 RGB. One of that size is taken whole. The layout is NHWC, or NWHC for a photograph that
/// was stored on its side.
std::unique_ptr<tbuf::TensorBuffer> load_image(const std::string& path, int height, int width);
