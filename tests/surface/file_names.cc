// A program that uses each public name that files have gained since release 1. It must always
// compile and run as it stands.
#include <tbuf/tbuf.h>

static_assert(static_cast<int>(tbuf::FileFormat::npz) == 4 &&
              static_cast<int>(tbuf::FileFormat::tensor_proto) == 5);

int main(int, char** argv) {
  const std::filesystem::path path = std::filesystem::path(argv[1]) / "a.safetensors";
  std::shared_ptr<tbuf::TensorBuffer> pair =
      tbuf::TensorBuffer::create({"pair", {2}, tbuf::DType::int32}, tbuf::Device::open("cpu"));
  const tbuf::TensorFileWriter::Pieces pieces = [&](std::size_t first) {
    pair->fill(first);
    return pair;
  };

  tbuf::TensorFileWriter writer(path);
  writer.set_metadata({{"format", "pt"}});
  writer.set_compressed(false);
  writer.add({"steps", {6}, tbuf::DType::int32}, pieces);
  writer.add(*pair);
  writer.write();
  writer.commit();

  const tbuf::TensorFile file(path);
  file.read("steps", *pair, 1);
  const auto values = pair->read<std::int32_t>();
  const bool is_right = values[0] == 0 && values[1] == 2 && file.metadata().at("format") == "pt";
  return is_right && !file.is_compressed() ? 0 : 1;
}
