#include "tbuf/io/tensor_file.h"

#include <algorithm>

#include "core/io/formats.h"
#include "core/io/payload.h"

namespace tbuf {

namespace fs = std::filesystem;

struct TensorFile::State {
  State(const fs::path& path, const LoadOptions& given)
      : label(quote(path.string())), options(given), contents(read_contents(path, given)) {
    for (const StoredTensor& stored : contents.tensors) {
      names.push_back(stored.name);
      by_name.emplace(stored.name, &stored);
    }
    if (options.tensor) names = {find(*options.tensor).name};
  }

  const StoredTensor& find(const std::string& name) const {
    const auto found = by_name.find(name);
    if (found == by_name.end()) {
      fail(ErrorCode::invalid_argument, label, " has no tensor ", quote(name), "; it holds ",
           quote_all(names));
    }
    return *found->second;
  }

  std::string label;
  LoadOptions options;
  Contents contents;
  std::vector<std::string> names;
  std::map<std::string_view, const StoredTensor*> by_name;
};

TensorFile::TensorFile(const fs::path& path, const LoadOptions& options)
    : state_(std::make_shared<State>(path, options)) {}

const std::vector<std::string>& TensorFile::names() const { return state_->names; }

const Metadata& TensorFile::metadata() const { return state_->contents.metadata; }

bool TensorFile::is_compressed() const { return state_->contents.compressed; }

TensorDesc TensorFile::describe(const std::string& name) const {
  TensorDesc desc = tbuf::describe(state_->find(name));
  const auto refuse = [&](const std::string& expected) {
    fail(ErrorCode::invalid_argument, state_->label, " holds ", desc.to_string(), ", but ",
         expected, " was expected");
  };
  const LoadOptions& options = state_->options;
  if (options.dtype && options.dtype != desc.get_dtype()) refuse(to_string(*options.dtype));
  const auto agrees = [](std::int64_t given, std::int64_t size) {
    return given == -1 || given == size;
  };
  if (options.shape && !std::ranges::equal(*options.shape, desc.get_shape(), agrees)) {
    refuse("the shape " + bracketed(*options.shape));
  }
  return desc;
}

std::unique_ptr<TensorBuffer> TensorFile::load(const std::string& name,
                                               const Device& device) const {
  auto buffer = TensorBuffer::create(describe(name), device, state_->options.kind);
  read_payload(state_->find(name), 0, *buffer);
  return buffer;
}

void TensorFile::read(const std::string& name, TensorBuffer& to, std::size_t first) const {
  const TensorDesc whole = describe(name);
  const TensorDesc& piece = *to.get_tensor();
  const auto require = [&](bool holds, ErrorCode code, std::string_view otherwise) {
    if (holds) return;
    fail(code, "cannot fill ", piece.to_string(), " from element ", first, " of ",
         whole.to_string(), " in ", state_->label, ": ", otherwise);
  };
  require(piece.get_dtype() == whole.get_dtype() && piece.get_format() == Format::linear,
          ErrorCode::invalid_argument, "it needs the same dtype, and the linear format");
  const std::size_t total = whole.get_element_num();
  require(first <= total && piece.get_element_num() <= total - first, ErrorCode::out_of_range,
          "there are too few elements");
  const std::size_t end = first + piece.get_element_num();
  require(bit_width(whole.get_dtype()) != 4 || (first % 2 == 0 && (end % 2 == 0 || end == total)),
          ErrorCode::invalid_argument, "it would begin or end inside a byte");
  read_payload(state_->find(name), first, to);
}

std::unique_ptr<TensorBuffer> load(const fs::path& path, const Device& device,
                                   const LoadOptions& options) {
  const TensorFile file(path, options);
  const std::vector<std::string>& names = file.names();
  if (names.empty()) fail(ErrorCode::io, quote(path.string()), " holds no tensor");
  if (names.size() > 1) {
    fail(ErrorCode::invalid_argument, quote(path.string()), " holds ", names.size(),
         " tensors, so name the one to load: ", quote_all(names));
  }
  return file.load(names.front(), device);
}

}  // namespace tbuf
