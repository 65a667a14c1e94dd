// copy_tensor_buffer beside memcpy and the peers. Races are named "copy/WORK/SIZE" and
// "matrix/REARRANGEMENT/FROM/TO".
#include <algorithm>
#include <cstring>

#include "benchmarks/peers.h"
#include "benchmarks/race.h"

namespace tbuf::bench {
namespace {

struct Peer {
  const char* name;
  Copy (*prepare)(const Work&);
  bool subtracts_mean = true;
};

constexpr Peer opencv{"OpenCV", opencv_copy};
constexpr Peer opencv_by_planes{"OpenCV by planes", opencv_copy_by_planes};
constexpr Peer onednn{"oneDNN", onednn_copy, false};
constexpr Peer vart{"VART", vart_copy};

struct Job {
  std::string name;
  Side from;
  Side to;
  std::vector<Peer> peers{};
  CopyOptions options{};
  bool many_channels = false;
};

/// The two images have about as many elements.
struct Size {
  const char* name;
  Image few_channels;
  Image many_channels;
};

constexpr Size small{"224", {224, 224, 3}, {48, 49, 64}};
constexpr Size full_hd{"1080p", {1080, 1920, 3}, {270, 360, 64}};
constexpr Size huge{"256MiB", {4096, 5461, 3}, {1024, 1024, 64}};  // As float32.

/// Of the copy's larger side. That is one end of it, so it meets the same pages.
Contender memcpy_contender(const std::shared_ptr<const Work>& work) {
  const std::size_t from_size = work->from_desc().get_data_size();
  const std::size_t to_size = work->to_desc().get_data_size();
  const std::size_t size = std::max(from_size, to_size);
  void* from = work->from_data();
  void* to = work->to_data();
  std::shared_ptr<TensorBuffer> spare;
  if (from_size != to_size) {
    spare = TensorBuffer::create(from_size < size ? work->to_desc() : work->from_desc(),
                                 work->from->get_device());
    spare->fill_bytes(1);
    (from_size < size ? from : to) = reinterpret_cast<void*>(spare->data().first);
  }
  return {"memcpy", [work, spare, from, to, size] { std::memcpy(to, from, size); }};
}

void add(const std::string& name, const Job& job, const Size& size) {
  add_race(name, [job, image = job.many_channels ? size.many_channels : size.few_channels] {
    const auto work = std::make_shared<const Work>(image, job.from, job.to, job.options);
    const Copy ours = [work] {
      TensorBuffer::copy_tensor_buffer(work->from.get(), work->to.get(), work->options);
    };
    work->check("tensorbuf", ours);
    std::vector<Contender> contenders{{"tensorbuf", ours}, memcpy_contender(work)};
    for (const Peer& peer : job.peers) {
      const Copy theirs = peer.prepare(*work);
      if (!theirs) continue;
      work->check(peer.name, theirs, peer.subtracts_mean);
      contenders.push_back({peer.name, theirs});
    }
    return contenders;
  });
}

void add_fill(const Size& size) {
  add_race(std::string("copy/fill/") + size.name, [image = size.few_channels] {
    const TensorDesc desc("image", {1, image.height, image.width, image.channels}, DType::float32);
    const std::shared_ptr buffer = TensorBuffer::create(desc, Device::open("cpu"));
    const Contender ours{"tensorbuf", [buffer] { buffer->fill(1.5F); }};
    ours.run();
    require(std::ranges::all_of(buffer->read<float>(), [](float value) { return value == 1.5F; }),
            "the fill is whole");
    const auto set_bytes = [buffer] {
      const auto [address, bytes] = buffer->data();
      std::memset(reinterpret_cast<void*>(address), 1, bytes);
    };
    return std::vector{ours, Contender{"memset", set_bytes}};
  });
}

std::vector<Job> jobs_with_peers() {
  const Side floats{DType::float32};
  const Side planes{DType::float32, "NCHW"};
  const Side halves{DType::float16};
  const Side brain_floats{DType::bfloat16};
  const Side fixed{DType::int8, "NHWC", Quantization::fix_point(4)};
  const Side affine{DType::int8, "NHWC", Quantization::affine(0.0577F)};
  // blobFromImage takes one factor for all channels.
  const CopyOptions normalizing{.mean = {124, 116, 104}, .stddev = {58, 58, 58}};
  return {
      {"same", floats, floats},
      {"to_fix_point", floats, fixed, {opencv, onednn, vart}},
      {"to_affine", floats, affine, {onednn}},
      {"from_int8", fixed, floats, {opencv, onednn, vart}},
      // oneDNN 2.6 has only scalar code for float16, which takes seconds at the largest size.
      {"to_float16", floats, halves, {opencv}},
      {"from_float16", halves, floats, {opencv}},
      {"to_bfloat16", floats, brain_floats, {onednn}},
      {"from_bfloat16", brain_floats, floats, {onednn}},
      {"normalize", {DType::uint8}, planes, {opencv, opencv_by_planes, onednn}, normalizing},
      {"to_nhwc_3", planes, floats, {onednn}},
      {"to_nchw_3", floats, planes, {onednn}},
      {"to_nhwc_64", planes, floats, {onednn}, {}, true},
      {"to_nchw_64", floats, planes, {onednn}, {}, true},
  };
}

std::vector<Job> rearrangements(DType from, DType to) {
  return {
      {"none", {from}, {to}},
      {"to_nhwc_3", {from, "NCHW"}, {to}},
      {"to_nchw_3", {from}, {to, "NCHW"}},
      {"to_nhwc_64", {from, "NCHW"}, {to}, {}, {}, true},
      {"to_nchw_64", {from}, {to, "NCHW"}, {}, {}, true},
      {"to_bgr", {from}, {to}, {}, {.reverse_channels = true}},
  };
}

}  // namespace

void add_copy_races() {
  for (const Size& size : {small, full_hd, huge}) {
    for (const Job& job : jobs_with_peers()) add("copy/" + job.name + "/" + size.name, job, size);
    add_fill(size);
  }
  constexpr DType common[] = {DType::uint8,    DType::int8,  DType::int16,  DType::float16,
                              DType::bfloat16, DType::int32, DType::float32};
  for (const DType from : common) {
    for (const DType to : common) {
      for (const Job& job : rearrangements(from, to)) {
        add("matrix/" + job.name + "/" + to_string(from) + "/" + to_string(to), job, full_hd);
      }
    }
  }
}

}  // namespace tbuf::bench
