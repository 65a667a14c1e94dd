// Two missed syncs. On "cpu" they do no harm, on a board they give wrong results now and then, and
// on "sim" they are reported every time.
//
//   missed_sync write|read|none [URI]
#include <tbuf/tbuf.h>

#include <algorithm>
#include <iostream>

int main(int argc, char** argv) try {
  const std::string missed = argc > 1 ? argv[1] : "";
  if (argc > 3 || (missed != "write" && missed != "read" && missed != "none")) {
    std::cerr << "usage: missed_sync write|read|none [URI]\n";
    return 2;
  }
  const tbuf::Device device = tbuf::Device::open(argc > 2 ? argv[2] : "sim");
  const tbuf::Stream stream(device);
  const auto pixels = tbuf::TensorBuffer::create({"pixels", {1, 100}, tbuf::DType::uint8}, device);
  const auto scores =
      tbuf::TensorBuffer::create({"scores", {1, 100}, tbuf::DType::float32}, device);

  std::fill_n(reinterpret_cast<std::uint8_t*>(pixels->data().first), 100, 7);
  if (missed != "write") pixels->sync_for_write();

  tbuf::TensorBuffer::copy_tensor_buffer(pixels.get(), scores.get(), {}, stream);
  stream.synchronize();

  // The slip is to count elements where the call counts bytes.
  scores->sync_for_read(0, missed == "read" ? 100 : 100 * sizeof(float));
  const auto* const values = reinterpret_cast<const float*>(scores->data().first);
  const float last = values[99];
  std::cout << "The last score is " << last << '\n';
  return 0;
} catch (const tbuf::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
