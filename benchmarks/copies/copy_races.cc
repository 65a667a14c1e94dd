// copy_tensor_buffer beside memcpy and the peers. Races are named "copy/WORK/SIZE" and
// "matrix/REARRANGEMENT/FROM/TO".
#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "benchmarks/copies/peers.h"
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
constexpr Peer opencv_transposing{"OpenCV", opencv_transposition};

struct Job {
  std::string name;
  Side from;
  Side to;
  std::vector<Peer> peers{};
  CopyOptions options{};
  std::int64_t channels = 3;
};

/// The size of a copy's larger side.
struct Size {
  /// Returns a picture of about 4 by 3 that has at least so many bytes. Like a network's, its sides
  /// are multiples of 4.
  Image image_of(std::int64_t channels, std::int64_t element_size) const {
    const double blocks =
        static_cast<double>(bytes) / static_cast<double>(16 * channels * element_size);
    const double across = std::ceil(std::sqrt(blocks * 4 / 3));
    return {4 * std::lround(std::ceil(blocks / across)), 4 * std::lround(across), channels};
  }

  const char* name;
  std::int64_t bytes;
};

constexpr Size small{"500KiB", 490 << 10};
constexpr Size large{"24MiB", 24 << 20};
constexpr Size huge{"256MiB", 256 << 20};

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

/// Where oneDNN has no vector code it is a thousand times as slow, and would take minutes.
bool has_only_reference_code(const Peer& peer, const Job& job) {
  static std::map<std::string, bool> known;
  const auto [entry, is_new] = known.try_emplace(peer.name + job.name);
  if (is_new) {
    const Image image = small.image_of(job.channels, 4);
    const auto work = std::make_shared<const Work>(image, job.from, job.to, job.options);
    const auto best_of_three = [](const Contender& contender) {
      return std::min({run_once(contender), run_once(contender), run_once(contender)});
    };
    entry->second = best_of_three({peer.name, peer.prepare(*work)}) >
                    200 * best_of_three(memcpy_contender(work));
  }
  return entry->second;
}

void add(const std::string& name, const Job& job, const Size& size) {
  const int bits = std::max(bit_width(job.from.dtype), bit_width(job.to.dtype));
  add_race(name, [job, image = size.image_of(job.channels, bits / 8)] {
    const auto work = std::make_shared<const Work>(image, job.from, job.to, job.options);
    const Copy ours = [work] {
      TensorBuffer::copy_tensor_buffer(work->from.get(), work->to.get(), work->options);
    };
    work->check("tensorbuf", ours);
    std::vector<Contender> contenders{{"tensorbuf", ours}, memcpy_contender(work)};
    for (const Peer& peer : job.peers) {
      const Copy theirs = peer.prepare(*work);
      if (!theirs || has_only_reference_code(peer, job)) continue;
      work->check(peer.name, theirs, peer.subtracts_mean);
      contenders.push_back({peer.name, theirs});
    }
    return contenders;
  });
}

void add_fill(const Size& size) {
  add_race(std::string("copy/fill/") + size.name, [image = size.image_of(3, sizeof(float))] {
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
  std::vector<Job> jobs{
      {"same", floats, floats},
      {"to_fix_point", floats, fixed, {opencv, onednn}},
      {"to_affine", floats, affine, {opencv, onednn}},
      {"from_int8", fixed, floats, {opencv, onednn}},
      {"to_float16", floats, halves, {opencv, onednn}},
      {"from_float16", halves, floats, {opencv, onednn}},
      {"to_bfloat16", floats, brain_floats, {opencv, onednn}},
      {"from_bfloat16", brain_floats, floats, {opencv, onednn}},
      {"normalize", {DType::uint8}, planes, {opencv, opencv_by_planes, onednn}, normalizing},
  };
  constexpr std::pair<DType, std::int64_t> transposed[] = {
      {DType::float32, 3},  {DType::float32, 19}, {DType::float32, 48}, {DType::float32, 64},
      {DType::float16, 96}, {DType::uint8, 3},    {DType::int8, 24},    {DType::int8, 192}};
  for (const auto& [dtype, channels] : transposed) {
    const std::string suffix = "_" + to_string(dtype) + "_" + std::to_string(channels);
    const std::vector peers{opencv_transposing, onednn};
    jobs.push_back({"to_nhwc" + suffix, {dtype, "NCHW"}, {dtype}, peers, {}, channels});
    jobs.push_back({"to_nchw" + suffix, {dtype}, {dtype, "NCHW"}, peers, {}, channels});
  }
  return jobs;
}

std::vector<Job> rearrangements(DType from, DType to) {
  return {
      {"none", {from}, {to}},
      {"to_nhwc_3", {from, "NCHW"}, {to}},
      {"to_nchw_3", {from}, {to, "NCHW"}},
      {"to_nhwc_64", {from, "NCHW"}, {to}, {}, {}, 64},
      {"to_nchw_64", {from}, {to, "NCHW"}, {}, {}, 64},
      {"to_bgr", {from}, {to}, {}, {.reverse_channels = true}},
  };
}

}  // namespace

void add_races() {
  add_fact("peers", peer_versions());
  for (const Size& size : {small, large, huge}) {
    for (const Job& job : jobs_with_peers()) add("copy/" + job.name + "/" + size.name, job, size);
    add_fill(size);
  }
  constexpr DType common[] = {DType::uint8,    DType::int8,  DType::int16,  DType::float16,
                              DType::bfloat16, DType::int32, DType::float32};
  for (const DType from : common) {
    for (const DType to : common) {
      for (const Job& job : rearrangements(from, to)) {
        add("matrix/" + job.name + "/" + to_string(from) + "/" + to_string(to), job, large);
      }
    }
  }
}

}  // namespace tbuf::bench
