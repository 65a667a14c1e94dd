#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numeric>

#include "tbuf/tbuf.h"
#include "tests/doubles/cuda/control.h"

namespace tbuf {

/// Each test begins on the default machine, and must leave nothing alive in the driver.
class OnDouble : public testing::Test {
 protected:
  void SetUp() override {
    cuInit(0);
    cuda_double::set_machine({});
  }

  void TearDown() override {
    cuda_double::disarm();
    EXPECT_EQ(cuda_double::live_objects(), 0U);
  }
};

/// Makes a GPU's primary context current, as an application of the runtime API has it.
class Application {
 public:
  explicit Application(int ordinal = 0) : ordinal_(ordinal) {
    cuDevicePrimaryCtxRetain(&context, ordinal);
    cuCtxPushCurrent(context);
  }
  Application(const Application&) = delete;
  Application& operator=(const Application&) = delete;
  ~Application() {
    cuCtxPopCurrent(&context);
    cuDevicePrimaryCtxRelease(ordinal_);
  }

  CUcontext context = nullptr;

 private:
  int ordinal_;
};

/// While it lives the stream is busy, and whatever waits for it aborts the test.
class Held {
 public:
  explicit Held(const Stream& stream)
      : stream_(reinterpret_cast<CUstream>(stream.native_handle())) {
    cuda_double::hold(stream_, true);
  }
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held() { cuda_double::hold(stream_, false); }

 private:
  CUstream stream_;
};

/// How much one of the double's counts has grown.
class Counted {
 public:
  explicit Counted(const char* what) : what_(what), before_(cuda_double::count(what)) {}
  std::uint64_t operator*() const { return cuda_double::count(what_) - before_; }

 private:
  const char* what_;
  std::uint64_t before_;
};

using Bytes = std::vector<std::uint8_t>;

inline TensorDesc bytes(std::int64_t size) { return {"bytes", {1, size}, DType::uint8}; }

/// Has no period that divides a power of two.
inline Bytes pattern(std::size_t size) {
  Bytes values(size);
  std::iota(values.begin(), values.begin() + std::min<std::size_t>(size, 251), 1);
  for (std::size_t done = 251; done < size; done *= 2) {
    std::copy_n(values.begin(), std::min(done, size - done), values.begin() + done);
  }
  return values;
}

inline Bytes contents(TensorBuffer& buffer) {
  Bytes values(buffer.get_tensor()->get_data_size());
  buffer.copy_to_host(0, values.data(), values.size(), 0);
  return values;
}

inline auto fails_with(ErrorCode code, const std::string& text) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::what, testing::HasSubstr(text))));
}

}  // namespace tbuf
