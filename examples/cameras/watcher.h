#pragma once

#include <tbuf/tbuf.h>

#include <string>
#include <vector>

#include "examples/cameras/camera.h"
#include "examples/cameras/completions.h"

namespace cameras {

/// What the network makes of one picture.
struct Guess {
  int label = 0;
  float probability = 0;
};

/// What one round has found.
struct Findings {
  std::vector<Guess> guesses;    ///< There is one for each camera.
  std::size_t surest = 0;        ///< This camera had the closer look.
  tbuf::Rect corner;             ///< This part of its frame shows its label best,
  float corner_probability = 0;  ///< with this probability.
};

struct Report {
  Findings last;
  int rounds = 0;  ///< A round takes one frame from each camera.
  std::uint64_t bytes_staged = 0;
  Clock::duration elapsed{};
  // These three overlap, so they add up to more than has elapsed.
  Clock::duration waiting_for_cameras{};
  Clock::duration preprocessing{};
  Clock::duration in_network{};
};

/// Runs an ImageNet classifier over the cameras, until one of them ends or `most_rounds` are done.
Report watch(std::vector<Camera> cameras, const std::string& model, const tbuf::Device& device,
             int most_rounds);

}  // namespace cameras
