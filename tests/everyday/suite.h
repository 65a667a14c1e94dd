// The fixture of the everyday classes' tests, which run on each device of TBUF_TEST_DEVICES.
#pragma once

#include <gmock/gmock.h>
#include <tbuf/tbuf.h>

#include <filesystem>
#include <string>
#include <vector>

#include "tests/support/refusal.h"

namespace tbuf::everyday {

using testing::Each;
using testing::ElementsAre;
using Shape = std::vector<std::int64_t>;

class OnEachDevice : public testing::TestWithParam<std::string> {
 protected:
  OnEachDevice();

  const Device device = Device::open(GetParam());
  const Device cpu = Device::open("cpu");
  std::filesystem::path folder;  ///< Empty, and this test's own.
};

std::vector<std::string> device_uris();
std::string device_label(const testing::TestParamInfo<std::string>& info);

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare.
#define EVERYDAY_SUITE(Name) \
  using Name = OnEachDevice; \
  INSTANTIATE_TEST_SUITE_P(On, Name, testing::ValuesIn(device_uris()), device_label)
// NOLINTEND(bugprone-macro-parentheses)

std::vector<DType> all_dtypes();

template <class T>
std::vector<T> contents(TensorBuffer& buffer) {
  std::vector<T> values(buffer.get_tensor()->get_data_size() / sizeof(T));
  buffer.copy_to_host(0, values.data(), values.size() * sizeof(T), 0);
  return values;
}

template <class T>
std::vector<T> contents(const Tensor& tensor) {
  return contents<T>(*tensor.buffer());
}

template <class T>
void store(TensorBuffer& buffer, const std::vector<T>& values) {
  buffer.copy_from_host(0, values.data(), values.size() * sizeof(T), 0);
}

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, const std::string& bytes);

}  // namespace tbuf::everyday
