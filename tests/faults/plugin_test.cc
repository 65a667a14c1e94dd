// A bad plugin is unavailable, says why, and takes nothing else down.
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <tbuf/tbuf.h>

#include <filesystem>
#include <fstream>

namespace tbuf::faults {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

/// The parameter is the kind of plugin.
class Plugin : public testing::TestWithParam<std::string> {
 protected:
  Plugin() {
    fs::create_directories(folder_);
    setenv("TBUF_PLUGIN_PATH", folder_.c_str(), 1);
  }
  ~Plugin() override { fs::remove_all(folder_); }

  static std::string sound_bytes() {
    std::ifstream file("tests/faults/libflawed_plugin.so", std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  /// The same with each `from` overwritten by `to`.
  static std::string patched(const std::string& from, const std::string& to) {
    std::string bytes = sound_bytes();
    for (std::size_t at = 0; (at = bytes.find(from, at)) != std::string::npos;) {
      bytes.replace(at, to.size(), to);
    }
    return bytes;
  }

  fs::path path_of(const std::string& name) const {
    return folder_ / ("libtbuf_" + GetParam() + "_" + name + ".so");
  }

  void install(const std::string& name, const std::string& bytes = sound_bytes()) const {
    fs::remove(path_of(name));
    std::ofstream(path_of(name), std::ios::binary) << bytes;
  }

  static void use(const std::string& name) {
    if (GetParam() == "op") {
      EXPECT_EQ(Op(name).name(), name);
    } else {
      EXPECT_EQ(Device::open(name).backend(), name);
    }
  }

  void expect_unavailable(const std::string& name, const std::string& cause) const {
    const auto says_why = AllOf(HasSubstr(path_of(name).string()), HasSubstr(cause));
    EXPECT_THAT([&] { use(name); }, testing::Throws<Error>(AllOf(
                                        testing::Property(&Error::what, says_why),
                                        testing::Property(&Error::code, ErrorCode::unavailable))));
    EXPECT_EQ(Device::open("auto").uri(), "cpu");
    if (GetParam() == "op") return;
    const std::vector<DeviceInfo> all = devices();
    const auto listed = std::ranges::find(all, name, &DeviceInfo::backend);
    ASSERT_NE(listed, all.end());
    EXPECT_FALSE(listed->available);
    EXPECT_THAT(listed->reason, says_why);
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / "plugins";
};

TEST_P(Plugin, ItsFolderStaysTextInAMessage) {
  setenv("TBUF_PLUGIN_PATH", "/no\x1b[2Jwhere", 1);
  EXPECT_THAT([] { use("absent"); }, testing::ThrowsMessage<Error>(HasSubstr("/no\\x1b[2Jwhere")));
}

TEST_P(Plugin, WithABadTable) {
  for (const auto& [name, cause] : {std::pair{"old", "built for plugin ABI 0"},
                                    {"new", "built for plugin ABI 2"},
                                    {"short", "table of 16 bytes"},
                                    {"hollow", "must have"},
                                    {"null", "gave null"},
                                    {"throwing", "no licence"}}) {
    install(name);
    expect_unavailable(name, cause);
  }
}

TEST_P(Plugin, FromALaterReleaseWithMoreSlotsWorks) {
  install("grown");
  use("grown");
}

TEST_P(Plugin, UnderAnotherName) {
  if (GetParam() == "op") {
    install("misnamed");
    return use("other");
  }
  install("misnamed");
  expect_unavailable("misnamed", "name the file libtbuf_backend_other.so");
}

TEST_P(Plugin, MissingALibraryOrASymbol) {
  install("lonely", patched("libc.so.6", "libQ"));
  expect_unavailable("lonely", "libQ.so.6");
  install("unbound", patched("dladdr", "Q"));
  expect_unavailable("unbound", "undefined symbol: Qladdr");
  install("shut", patched(GetParam() + "_entry", "Q"));
  expect_unavailable("shut", "tbuf_" + GetParam() + "_entry");
}

TEST_P(Plugin, ThatIsNoLibrary) {
  install("text", std::string(1000, 'x'));
  expect_unavailable("text", "invalid ELF header");
  fs::create_directory(path_of("folder"));
  expect_unavailable("folder", "not a regular file");
  fs::create_symlink("gone", path_of("dangling"));
  expect_unavailable("dangling", "No such file");
  ASSERT_EQ(mkfifo(path_of("pipe").c_str(), 0600), 0);
  expect_unavailable("pipe", "not a regular file");
}

// An interrupted copy leaves a short file, and a power cut may leave one that ends in zeros.
TEST_P(Plugin, CutShortAnywhereWorksOnceItIsWhole) {
  const std::string whole = sound_bytes();
  install("cut", "");
  expect_unavailable("cut", "too short");
  for (std::size_t size = 64; size < whole.size() - 64; size += 1 + size / 8) {
    SCOPED_TRACE(size);
    install("cut", whole.substr(0, size));
    expect_unavailable("cut", "truncated");
    install("cut", whole.substr(0, size) + std::string(whole.size() - size, '\0'));
    expect_unavailable("cut", "truncated");
  }
  install("cut");
  use("cut");
}

INSTANTIATE_TEST_SUITE_P(Bad, Plugin, testing::Values("backend", "op"),
                         [](const auto& kind) { return kind.param; });

}  // namespace
}  // namespace tbuf::faults
