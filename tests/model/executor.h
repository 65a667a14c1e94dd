#pragma once

#include <cstddef>

#include "tests/model/machine.h"
#include "tests/model/program.h"

namespace tbuf::model {

/// Runs the program with the library, and throws its first error. With several threads, each takes
/// some of the steps and waits only for their prerequisites.
Reads execute(const Program& program, Machine& machine, std::size_t thread_count = 1);

}  // namespace tbuf::model
