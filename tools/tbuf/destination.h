#pragma once

#include <tbuf/tbuf.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/tbuf/progress_bar.h"

namespace tbuf::command {

/// Whether the extension picks a format that holds several tensors.
bool holds_several(const std::string& path);

/// A tensor file that a command writes. If the command reads it too, it keeps its metadata, its
/// compression and every tensor that is not replaced.
class Destination {
 public:
  /// Throws at once if it cannot be written. `sources` are the files that the command reads.
  Destination(const std::string& path, std::span<const std::string> sources);

  /// Takes a file's metadata and compression, where this one's format has a place for them.
  void take_after(const TensorFile& source);
  void compress() { writer_.set_compressed(true); }

  void add(const TensorDesc& desc, TensorFileWriter::Pieces pieces);
  void add(const std::shared_ptr<TensorBuffer>& buffer);

  void write(ProgressBar& progress);
  void commit() { writer_.commit(); }

 private:
  struct NewTensor {
    TensorDesc desc;
    TensorFileWriter::Pieces pieces;
  };

  FileFormat format_;
  TensorFileWriter writer_;
  std::optional<TensorFile> old_;
  std::vector<NewTensor> tensors_;
};

}  // namespace tbuf::command
