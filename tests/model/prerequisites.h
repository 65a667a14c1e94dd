#pragma once

#include <cstddef>
#include <vector>

#include "tests/model/program.h"

namespace tbuf::model {

/// For each step, the earlier ones whose calls must have returned before it begins. Threads may
/// take all other steps in any order, or at once, under the rules in docs/concepts.md.
std::vector<std::vector<std::size_t>> prerequisites(const Program& program);

}  // namespace tbuf::model
