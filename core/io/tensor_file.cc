#include "tbuf/io/tensor_file.h"

#include <algorithm>
#include <list>
#include <map>

#include "core/io/payload.h"

namespace tbuf {
namespace {

namespace fs = std::filesystem;

std::vector<StoredTensor> read_header(const InputFile& file, const LoadOptions& options) {
  const FileFormat format = options.shape ? FileFormat::raw : file_format(file.path());
  if (format == FileFormat::safetensors) return read_safetensors_header(file);
  StoredTensor stored = format == FileFormat::npy   ? read_npy_header(file, options.dtype)
                        : format == FileFormat::raw ? infer_raw_header(file, options)
                                                    : read_nv_tensor_header(file);
  stored.name = options.tensor.value_or(file.path().stem().string());
  return {stored};
}

/// One file of a save, and its tensors.
struct Output {
  fs::path path;
  FileFormat format;
  std::vector<TensorBuffer*> buffers{};
  std::string header{};

  void make_header() {
    if (buffers.size() > 1 && format != FileFormat::safetensors) {
      fail(ErrorCode::invalid_argument, "it would hold ", buffers.size(),
           " tensors, which only a .safetensors file can");
    }
    // Widest first, which leaves each one aligned for readers that map the file.
    std::ranges::sort(buffers, {}, [](const TensorBuffer* buffer) {
      const TensorDesc& desc = *buffer->get_tensor();
      return std::pair(-bit_width(desc.get_dtype()), std::string_view(desc.get_name()));
    });
    std::vector<TensorDesc> descs;
    for (const TensorBuffer* buffer : buffers) {
      const TensorDesc desc = buffer->get_tensor()->with_format(Format::linear);
      descs.push_back(desc.get_name().empty() ? desc.with_name(path.stem().string()) : desc);
    }
    if (format == FileFormat::npy) header = make_npy_header(descs.front());
    if (format == FileFormat::nv_tensor) header = make_nv_tensor_header(descs.front());
    if (format == FileFormat::safetensors) header = make_safetensors_header(descs);
  }
};

std::vector<Output> plan_outputs(const std::vector<std::pair<fs::path, TensorBuffer*>>& tensors) {
  std::vector<Output> outputs;
  std::map<fs::path, std::size_t> by_target;
  for (const auto& [path, buffer] : tensors) {
    if (buffer == nullptr) {
      fail(ErrorCode::invalid_argument, "cannot save a null buffer to ", quote(path.string()));
    }
    const FileFormat format = file_format(path);
    const auto [entry, is_new] = by_target.try_emplace(resolve_target(path), outputs.size());
    if (is_new) outputs.push_back({path, format});
    outputs[entry->second].buffers.push_back(buffer);
  }
  for (Output& output : outputs) {
    try {
      output.make_header();
    } catch (const Error& error) {
      fail(error.code(), "cannot save ", quote(output.path.string()), ": ", error.what());
    }
  }
  return outputs;
}

}  // namespace

FileFormat file_format(const fs::path& path) {
  const std::string extension = to_lower(path.extension().string());
  if (extension == ".npy") return FileFormat::npy;
  if (extension == ".safetensors") return FileFormat::safetensors;
  if (extension == ".tensor") return FileFormat::nv_tensor;
  if (extension == ".bin" || extension == ".raw") return FileFormat::raw;
  fail(ErrorCode::invalid_argument, "the extension of ", quote(path.string()),
       " names no format; use .npy, .safetensors, .tensor, or .bin or .raw for raw binary");
}

struct TensorFile::State {
  State(const fs::path& path, const LoadOptions& given) : file(path), options(given) {
    for (StoredTensor& stored : read_header(file, options)) {
      names.push_back(stored.name);
      tensors.emplace(names.back(), std::move(stored));
    }
    if (options.tensor) names = {find(*options.tensor).name};
  }

  const StoredTensor& find(const std::string& name) const {
    const auto found = tensors.find(name);
    if (found == tensors.end()) {
      fail(ErrorCode::invalid_argument, quote(file.path().string()), " has no tensor ", quote(name),
           "; it holds ", quote_all(names));
    }
    return found->second;
  }

  InputFile file;
  LoadOptions options;
  std::vector<std::string> names;
  std::map<std::string, StoredTensor> tensors;
};

TensorFile::TensorFile(const fs::path& path, const LoadOptions& options)
    : state_(std::make_shared<State>(path, options)) {}

const std::vector<std::string>& TensorFile::names() const { return state_->names; }

TensorDesc TensorFile::describe(const std::string& name) const {
  TensorDesc desc = tbuf::describe(state_->file, state_->find(name));
  const DType expected = state_->options.dtype.value_or(desc.get_dtype());
  if (expected != desc.get_dtype()) {
    fail(ErrorCode::invalid_argument, quote(state_->file.path().string()), " holds ",
         desc.to_string(), ", but ", to_string(expected), " was expected");
  }
  return desc;
}

std::unique_ptr<TensorBuffer> TensorFile::load(const std::string& name,
                                               const Device& device) const {
  auto buffer = TensorBuffer::create(describe(name), device, state_->options.kind);
  read_payload(state_->file, state_->find(name), *buffer);
  return buffer;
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

void save(const fs::path& path, TensorBuffer& buffer) { save({{path, &buffer}}); }

void save(const std::vector<std::pair<fs::path, TensorBuffer*>>& tensors) {
  std::list<AtomicFile> files;
  for (const Output& output : plan_outputs(tensors)) {
    AtomicFile& file = files.emplace_back(output.path);
    file.write(std::as_bytes(std::span(output.header)));
    for (TensorBuffer* buffer : output.buffers) write_payload(file, *buffer);
    file.flush();
  }
  for (AtomicFile& file : files) file.commit();
}

}  // namespace tbuf
