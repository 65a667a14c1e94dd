#include <algorithm>
#include <list>
#include <set>

#include "core/io/headers.h"
#include "core/io/libzip.h"
#include "core/io/zip_writer.h"

namespace tbuf {

namespace fs = std::filesystem;

struct TensorFileWriter::State {
  enum class Stage { adding, failed, written, committed };

  struct Entry {
    TensorDesc desc;
    std::string header;  ///< What comes just before its data.
    Pieces pieces;
  };

  explicit State(fs::path given) : path(std::move(given)), format(file_format(path)) {
    AtomicFile::require_writable(path);
    if (format == FileFormat::npz) libzip();
  }

  /// Runs a step that comes before writing, and names the file in its failure.
  template <class Step>
  void plan(const Step& step) const {
    try {
      if (stage != Stage::adding) fail(ErrorCode::invalid_argument, "this writer is already used");
      step();
    } catch (const Error& error) {
      fail(error.code(), "cannot save ", quote(path.string()), ": ", error.what());
    }
  }

  /// Throws if the format cannot hold the tensor.
  std::string header_before(const TensorDesc& desc) const {
    switch (format) {
      case FileFormat::npy:
        return make_npy_header(desc);
      case FileFormat::npz:
        return make_npz_member_header(desc);
      case FileFormat::nv_tensor:
        return make_nv_tensor_header(desc);
      case FileFormat::tensor_proto:
        return make_tensor_proto_header(desc);
      case FileFormat::safetensors:
        make_safetensors_header({&desc, 1}, {});
        break;
      case FileFormat::raw:
        break;
    }
    return "";
  }

  /// One header serves all the tensors, so it goes before the first.
  void lay_out_safetensors() {
    // Widest first, which leaves each one aligned for readers that map the file.
    std::ranges::sort(entries, {}, [](const Entry& entry) {
      return std::pair(-bit_width(entry.desc.get_dtype()), std::string_view(entry.desc.get_name()));
    });
    std::vector<TensorDesc> descs;
    descs.reserve(entries.size());
    for (const Entry& entry : entries) descs.push_back(entry.desc);
    std::string header = make_safetensors_header(descs, metadata);
    entries.front().header = std::move(header);
  }

  void write_draft() {
    plan([&] {
      if (entries.empty()) fail(ErrorCode::invalid_argument, "there are no tensors to save");
      stage = Stage::failed;
      if (format == FileFormat::safetensors) lay_out_safetensors();
    });
    auto file = std::make_unique<AtomicFile>(path);
    std::vector<NewZipMember> members;
    for (Entry& entry : entries) {
      const std::uint64_t size = entry.header.size() + entry.desc.get_data_size();
      Chunks chunks = chunks_of(std::move(entry.header), entry.desc, std::move(entry.pieces));
      if (format == FileFormat::npz) {
        members.push_back({npz_member_name(entry.desc), size, std::move(chunks)});
      } else {
        for (auto chunk = chunks(); !chunk.empty(); chunk = chunks()) file->write(chunk);
      }
    }
    if (format == FileFormat::npz) write_zip(*file, members, compressed);
    file->finish();
    draft = std::move(file);
    stage = Stage::written;
  }

  fs::path path;
  FileFormat format;
  Metadata metadata;
  bool compressed = false;
  std::vector<Entry> entries;
  std::set<std::string> names;
  Stage stage = Stage::adding;
  std::unique_ptr<AtomicFile> draft;
};

TensorFileWriter::TensorFileWriter(const fs::path& path) : state_(std::make_unique<State>(path)) {}

TensorFileWriter::~TensorFileWriter() = default;

void TensorFileWriter::set_metadata(Metadata metadata) {
  state_->plan([&] {
    if (!metadata.empty() && state_->format != FileFormat::safetensors) {
      fail(ErrorCode::unsupported, "only a .safetensors file holds metadata");
    }
    state_->metadata = std::move(metadata);
  });
}

void TensorFileWriter::set_compressed(bool compressed) {
  state_->plan([&] {
    if (compressed && state_->format != FileFormat::npz) {
      fail(ErrorCode::unsupported, "only a .npz file can be compressed");
    }
    state_->compressed = compressed;
  });
}

void TensorFileWriter::add(TensorBuffer& buffer) {
  add(*buffer.get_tensor(),
      [&buffer](std::size_t) { return std::shared_ptr<TensorBuffer>(&buffer, [](auto*) {}); });
}

void TensorFileWriter::add(const TensorDesc& desc, Pieces pieces) {
  State& state = *state_;
  state.plan([&] {
    if (!pieces || desc.is_dynamic()) {
      fail(ErrorCode::invalid_argument, desc.to_string(), " needs a fixed shape and its pieces");
    }
    if (!state.entries.empty() && state.format != FileFormat::safetensors &&
        state.format != FileFormat::npz) {
      fail(ErrorCode::invalid_argument, "only a .safetensors or .npz file holds 2 tensors or more");
    }
    const TensorDesc plain(desc.get_name().empty() ? state.path.stem().string() : desc.get_name(),
                           desc.get_shape(), desc.get_dtype());
    std::string header = state.header_before(plain);
    if (!state.names.insert(plain.get_name()).second) {
      fail(ErrorCode::invalid_argument, "the name ", quote(plain.get_name()),
           " is already taken; give the tensor another");
    }
    state.entries.push_back({plain, std::move(header), std::move(pieces)});
  });
}

void TensorFileWriter::write() { state_->write_draft(); }

void TensorFileWriter::commit() {
  if (state_->stage != State::Stage::written) state_->write_draft();
  state_->stage = State::Stage::committed;
  std::exchange(state_->draft, nullptr)->commit();
}

void save(const fs::path& path, TensorBuffer& buffer) { save({{path, &buffer}}); }

void save(const std::vector<std::pair<fs::path, TensorBuffer*>>& tensors) {
  std::list<TensorFileWriter> writers;
  std::map<fs::path, TensorFileWriter*> by_target;
  for (const auto& [path, buffer] : tensors) {
    if (buffer == nullptr) {
      fail(ErrorCode::invalid_argument, "cannot save a null buffer to ", quote(path.string()));
    }
    TensorFileWriter*& writer = by_target[resolve_target(path)];
    if (writer == nullptr) writer = &writers.emplace_back(path);
    writer->add(*buffer);
  }
  for (TensorFileWriter& writer : writers) writer.write();
  for (TensorFileWriter& writer : writers) writer.commit();
}

}  // namespace tbuf
