#include "tests/everyday/suite.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <sstream>

namespace tbuf::everyday {

OnEachDevice::OnEachDevice() {
  std::string name = testing::TempDir() + "/everyday.XXXXXX";
  folder = mkdtemp(name.data());
}

std::vector<std::string> device_uris() {
  const char* listed = std::getenv("TBUF_TEST_DEVICES");
  std::istringstream words(listed != nullptr ? listed : "cpu sim");
  return {std::istream_iterator<std::string>(words), {}};
}

std::string device_label(const testing::TestParamInfo<std::string>& info) {
  std::string label = info.param;
  std::ranges::replace_if(label, [](char letter) { return std::isalnum(letter) == 0; }, '_');
  return label;
}

std::vector<DType> all_dtypes() {
  std::vector<DType> dtypes;
  for (int code = TBUF_BOOLEAN; code <= TBUF_UINT4; ++code) dtypes.push_back(DType{code});
  return dtypes;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

void write_file(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace tbuf::everyday
