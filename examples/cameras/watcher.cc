// The path from frames to answers. Nothing in it depends on the device.
//
// A round takes a frame from each camera, and passes through the network twice: first the whole
// frames as one batch, and then four crops of the frame that the network is surest of. Three rounds
// are in flight, so that the cameras, the preprocessing and the network all work at once.
#include "examples/cameras/watcher.h"

#include <algorithm>
#include <cmath>

namespace cameras {
namespace {

using tbuf::Frame;
using tbuf::TensorBuffer;

constexpr int rounds_in_flight = 3;
constexpr int side = 224;
constexpr int label_count = 1000;

const tbuf::PreprocessOptions imagenet{.fit = tbuf::Fit::letterbox,
                                       .antialias = true,
                                       .pad = 114,
                                       .mean = {123.675F, 116.28F, 103.53F},
                                       .stddev = {58.395F, 57.12F, 57.375F}};

/// Boxes in the network's input, which stand for those that a detector would give.
constexpr tbuf::Rect corners[] = {
    {0, 0, 140, 140}, {84, 0, 140, 140}, {0, 84, 140, 140}, {84, 84, 140, 140}};

/// The tensors of one pass through the network.
struct Pass {
  Pass(std::int64_t batch, const tbuf::Device& device)
      : input(
            TensorBuffer::create({"image", {batch, 3, side, side}, tbuf::DType::float32}, device)),
        scores(
            TensorBuffer::create({"logits", {batch, label_count}, tbuf::DType::float32}, device)) {}

  /// The likeliest label of each picture, or else how likely a given label is in each.
  std::vector<Guess> guesses(std::optional<int> given = {}) const {
    const auto all = scores->read<float>();
    std::vector<Guess> found;
    for (std::size_t first = 0; first < all.size(); first += label_count) {
      const std::span<const float> row(&all[first], label_count);
      const int label = given.value_or(std::ranges::max_element(row) - row.begin());
      float odds = 0;
      for (const float score : row) odds += std::exp(score - row[label]);
      found.push_back({label, 1 / odds});
    }
    return found;
  }

  std::unique_ptr<TensorBuffer> input, scores;
  tbuf::FrameMappings placed;
};

struct Round {
  std::vector<Frame> frames;
  Pass wholes, crops;
  Findings found;
};

std::size_t surest(const std::vector<Guess>& guesses) {
  return std::ranges::max_element(guesses, {}, &Guess::probability) - guesses.begin();
}

class Watcher {
 public:
  Watcher(std::vector<Camera> cameras, const std::string& model, const tbuf::Device& device,
          int most_rounds)
      : cameras_(std::move(cameras)),
        device_(device),
        network_(tbuf::Runner::create(
            {.steps = {{tbuf::Op("onnxruntime", tbuf::Fields().set("model", model))}}}, device)),
        rounds_left_(most_rounds) {
    for (int i = 0; i < rounds_in_flight; ++i) {
      rounds_.push_back(
          {{}, Pass(std::ssize(cameras_), device), Pass(std::ssize(corners), device)});
    }
  }

  Report run() {
    const Clock::time_point start = Clock::now();
    const std::uint64_t staged_before = device_.statistics().bytes_staged;
    for (Round& round : rounds_) begin(round);
    completions_.run();
    report_.elapsed = Clock::now() - start;
    report_.bytes_staged = device_.statistics().bytes_staged - staged_before;
    return report_;
  }

 private:
  void begin(Round& round) {
    if (!take_frames(round.frames)) return;
    classify(round.frames, round.wholes, [this, &round](auto) { look_closer(round); });
  }

  void look_closer(Round& round) {
    round.found.guesses = round.wholes.guesses();
    const std::size_t camera = round.found.surest = surest(round.found.guesses);
    std::vector<Frame> crops;
    for (const tbuf::Rect& corner : corners) {
      crops.push_back(round.frames[camera].crop(round.wholes.placed[camera].to_source(corner)));
    }
    classify(crops, round.crops, [this, &round](auto) { finish(round); });
    round.frames.clear();  // The queued work holds the one frame that is still needed.
  }

  void finish(Round& round) {
    Findings& found = round.found;
    const std::vector<Guess> closer = round.crops.guesses(found.guesses[found.surest].label);
    const std::size_t best = surest(closer);
    found.corner = round.wholes.placed[found.surest].to_source(corners[best]);
    found.corner_probability = closer[best].probability;
    report_.last = found;
    ++report_.rounds;
    begin(round);
  }

  /// Queues the pictures' way through the network, and takes the next step when the scores are in.
  void classify(std::span<const Frame> pictures, Pass& pass, const Completions::Step& next) {
    const tbuf::Event prepared = timed(preparing_, report_.preprocessing, [&] {
      pass.placed = tbuf::preprocess(pictures, *pass.input, imagenet, preparing_);
    });
    inferring_.wait(prepared);
    const tbuf::Event scored = timed(inferring_, report_.in_network, [&] {
      network_->execute_async({pass.input.get()}, {pass.scores.get()}, inferring_);
    });
    completions_.after(scored, next);
  }

  /// Calls `queue_work`, and adds to `total` the time that the stream spends on that work.
  tbuf::Event timed(const tbuf::Stream& stream, Clock::duration& total, const auto& queue_work) {
    completions_.after(stream.record(), [&](auto began) { total -= began.time_since_epoch(); });
    queue_work();
    const tbuf::Event done = stream.record();
    completions_.after(done, [&](auto ended) { total += ended.time_since_epoch(); });
    return done;
  }

  /// It is false once there is no further round.
  bool take_frames(std::vector<Frame>& frames) {
    if (rounds_left_ == 0) return false;
    const Clock::time_point start = Clock::now();
    for (Camera& camera : cameras_) {
      if (const std::optional<Frame> frame = camera.next()) frames.push_back(*frame);
    }
    report_.waiting_for_cameras += Clock::now() - start;
    const bool is_whole = frames.size() == cameras_.size();
    rounds_left_ = is_whole ? rounds_left_ - 1 : 0;
    return is_whole;
  }

  std::vector<Camera> cameras_;
  const tbuf::Device device_;
  const std::unique_ptr<tbuf::Runner> network_;
  const tbuf::Stream preparing_{device_, "preparing"};
  const tbuf::Stream inferring_{device_, "inferring"};
  std::vector<Round> rounds_;
  int rounds_left_;
  Report report_;
  Completions completions_;
};

}  // namespace

Report watch(std::vector<Camera> cameras, const std::string& model, const tbuf::Device& device,
             int most_rounds) {
  return Watcher(std::move(cameras), model, device, most_rounds).run();
}

}  // namespace cameras
