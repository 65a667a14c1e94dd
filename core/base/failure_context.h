#pragma once

#include "core/base/text.h"

namespace tbuf::detail {

/// Runs `body`, and puts what `context` returns before the message of its Error.
template <class Body, class Context>
decltype(auto) with_context(Body body, Context context) {
  try {
    return body();
  } catch (const Error& error) {
    fail(error.code(), context(), ": ", error.what());
  }
}

}  // namespace tbuf::detail
