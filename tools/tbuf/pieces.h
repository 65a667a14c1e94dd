// Converts a file's tensor a piece at a time, so that it need not fit in memory.
#pragma once

#include <tbuf/tbuf.h>

#include "tools/tbuf/progress_bar.h"

namespace tbuf::command {

/// A converting copy. `from` is a tensor of the file, with the layout and quantisation that it is
/// known to have.
struct TensorConversion {
  TensorDesc from;
  TensorDesc to;
  CopyOptions options{};
};

/// The pieces of `conversion.to`, on the device. Each call reuses the memory of the one before.
TensorFileWriter::Pieces converted_pieces(const TensorFile& file,
                                          const TensorConversion& conversion, const Device& device,
                                          ProgressBar& progress);

}  // namespace tbuf::command
