#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

namespace tbuf::model {

/// Seeded choices, which are the same with every standard library.
class Dice {
 public:
  explicit Dice(std::uint32_t seed) : random_(seed) {}

  std::uint32_t roll() { return random_(); }
  std::size_t below(std::size_t limit) { return roll() % limit; }
  std::size_t between(std::size_t least, std::size_t most) {
    return least + below(most - least + 1);
  }
  bool one_in(std::size_t count) { return below(count) == 0; }

  template <class Choices>
  auto pick(const Choices& choices) {
    return choices[below(choices.size())];
  }

 private:
  std::mt19937 random_;
};

}  // namespace tbuf::model
