#pragma once

#include <cstdint>

#include "tests/model/program.h"

namespace tbuf::model {

/// A random program that keeps the documented rules. It ends by reading every byte that lives.
Program generate(std::uint32_t seed);

}  // namespace tbuf::model
