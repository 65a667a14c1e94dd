#include "tests/fuzz/fuzzer.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    tbuf::fuzz::try_input({data, size});
  } catch (const tbuf::Error& error) {
    const std::string message = error.what();
    tbuf::fuzz::require(message == tbuf::printable(message),
                        "the message is not printable: " + tbuf::printable(message));
  }
  return 0;
}
