#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <initializer_list>
#include <string_view>

#include "tbuf/abi/error.h"

namespace tbuf {

/// Holds if `call` throws an Error with this code, whose message has each of `parts`.
inline testing::AssertionResult is_refused(const std::function<void()>& call, ErrorCode code,
                                           std::initializer_list<std::string_view> parts) {
  try {
    call();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (error.code() != code) {
      return testing::AssertionFailure()
             << "the code is " << static_cast<int>(error.code()) << ": " << message;
    }
    for (const std::string_view part : parts) {
      if (message.find(part) != message.npos) continue;
      return testing::AssertionFailure() << '"' << part << "\" is not in: " << message;
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace tbuf

#define EXPECT_REFUSED(statement, code, ...) \
  EXPECT_TRUE(                               \
      ::tbuf::is_refused([&] { (void)(statement); }, ::tbuf::ErrorCode::code, {__VA_ARGS__}))
