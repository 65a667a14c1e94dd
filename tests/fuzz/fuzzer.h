// What the libFuzzer targets share. tools/fuzz.sh builds and runs them.
#pragma once

#include <tbuf/tbuf.h>

#include <stdexcept>
#include <string>

#include "core/base/text.h"

namespace tbuf::fuzz {

/// Each target defines this. It may throw a tbuf::Error, and any other exception is a finding.
void try_input(const std::string& input);

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

/// For what must work, once the input has been accepted.
template <class Call>
auto must_work(const Call& call) {
  try {
    return call();
  } catch (const Error& error) {
    throw std::logic_error(error.what());
  }
}

}  // namespace tbuf::fuzz
