// Between pictures and the tensors that models take.
#pragma once

#include "tools/tbuf/commands.h"

namespace tbuf::command {

/// These go by the extension, in any case.
bool names_picture(const std::string& path);
bool names_png(const std::string& path);

/// Returns `desc` with a layout that says where a picture's axes are: its own, or the only one that
/// its shape allows. Otherwise it throws, and `remedy` ends the message.
TensorDesc labelled_as_picture(const TensorDesc& desc, std::string_view remedy);

/// Reads a picture into new memory. `wanted` has a picture's layout. The flags, or else the
/// picture, give the sizes that it leaves dynamic.
std::unique_ptr<TensorBuffer> load_picture(const std::string& path, const TensorDesc& wanted,
                                           const PictureFlags& flags, const CopyOptions& copy,
                                           const Device& device);

/// Writes a tensor with a picture's layout as a PNG. It undoes the tensor's quantisation, and then
/// `copy`, which says how the tensor was made from levels.
void save_picture(const std::string& path, TensorBuffer& tensor, const CopyOptions& copy);

}  // namespace tbuf::command
