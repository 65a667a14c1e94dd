#pragma once

#include "core/op/slot.h"

namespace tbuf::detail {

/// One step of a pipeline, on one runner. Only one job at a time runs it.
class Stage {
 public:
  struct Slots {
    std::vector<Slot*> inputs;
    std::vector<Slot*> outputs;
  };

  Stage() = default;
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  virtual ~Stage() = default;

  virtual void run(const Lane& lane) = 0;
};

}  // namespace tbuf::detail
