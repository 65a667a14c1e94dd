#include "tools/tbuf/destination.h"

#include <algorithm>
#include <map>

#include "core/base/text.h"
#include "tools/tbuf/pieces.h"

namespace tbuf::command {

bool holds_several(const std::string& path) {
  const FileFormat format = file_format(path);
  return format == FileFormat::safetensors || format == FileFormat::npz;
}

Destination::Destination(const std::string& path, std::span<const std::string> sources)
    : format_(file_format(path)), writer_(path) {
  const auto is_this_file = [&](const std::string& source) {
    std::error_code either_is_missing;
    return std::filesystem::equivalent(source, path, either_is_missing);
  };
  if (holds_several(path) && std::ranges::any_of(sources, is_this_file)) {
    take_after(old_.emplace(path));
  }
}

void Destination::take_after(const TensorFile& source) {
  if (format_ == FileFormat::safetensors) writer_.set_metadata(source.metadata());
  if (format_ == FileFormat::npz && source.is_compressed()) compress();
}

void Destination::add(const TensorDesc& desc, TensorFileWriter::Pieces pieces) {
  tensors_.push_back({desc, std::move(pieces)});
}

void Destination::add(const std::shared_ptr<TensorBuffer>& buffer) {
  add(*buffer->get_tensor(), [buffer](std::size_t) { return buffer; });
}

void Destination::write(ProgressBar& progress) {
  const auto hand_over = [&](NewTensor& tensor) {
    writer_.add(tensor.desc, std::exchange(tensor.pieces, nullptr));
  };
  if (old_) {
    // A tensor that replaces another takes its place in the order.
    std::map<std::string_view, NewTensor*> replacements;
    for (NewTensor& tensor : tensors_) replacements.emplace(tensor.desc.get_name(), &tensor);
    for (const std::string& name : old_->names()) {
      if (const auto found = replacements.find(name); found != replacements.end()) {
        hand_over(*found->second);
        continue;
      }
      try {
        const TensorDesc kept = old_->describe(name);
        writer_.add(kept, converted_pieces(*old_, {kept, kept}, Device::open("cpu"), progress));
      } catch (const Error& error) {
        fail(error.code(), error.what(), "; so that ", quote(name),
             " is not lost, write to another file");
      }
    }
  }
  for (NewTensor& tensor : tensors_) {
    if (tensor.pieces) hand_over(tensor);
  }
  writer_.write();
}

}  // namespace tbuf::command
