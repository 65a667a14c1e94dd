// The subcommands. Each throws to fail. Only main.cc knows how their flags are spelt.
#pragma once

#include <tbuf/tbuf.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tbuf::command {

/// Wrong usage, which ends with status 2 where any other failure ends with 1.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct DevicesFlags {
  bool json = false;
};

/// How a JPEG or PNG input is fitted into a tensor.
struct PictureFlags {
  struct Size {
    int width;
    int height;
  };

  std::optional<Size> size;
  PreprocessOptions options;  ///< A command's `CopyOptions` give the order, mean and stddev.
  bool gray = false;
  std::string first_given;  ///< The name of one of these flags, if any was given.

  /// Call this where no input is a picture, so that no flag is silently ignored.
  void refuse_any() const {
    if (!first_given.empty()) throw UsageError(first_given + " is for an input that is a picture");
  }
};

struct RunFlags {
  std::string pipeline;
  std::optional<std::string> device;
  std::vector<std::string> inputs;  ///< NAME=FILE
  std::vector<std::string> outputs;
  std::map<std::string, std::string> settings;  ///< For a model's engine.
  PictureFlags picture;
  CopyOptions copy;  ///< It applies only to pictures.
  bool stats = false;
};

/// The file that `convert` or `inspect` reads.
struct Source {
  std::string path;
  LoadOptions options;
};

struct ConvertFlags {
  Source source;
  std::string output;
  std::optional<std::string> device;
  std::optional<DType> dtype;
  std::string from_layout;
  std::string to_layout;
  PictureFlags picture;
  CopyOptions copy;
  std::optional<int> fix_point;
  std::vector<float> scales;
  std::vector<std::int32_t> zero_points;
  std::optional<int> axis;
  bool compress = false;
};

struct InspectFlags {
  Source source;
  bool json = false;
};

struct CheckFlags {
  std::string device;
  std::string peer;
  std::string only;
  unsigned time_limit = 120;  ///< Seconds for each check.
};

struct BenchFlags {
  std::string device;
  double seconds = 0.1;  ///< For each measurement.
  bool json = false;
};

void devices(const DevicesFlags& flags);
void run(const RunFlags& flags);
void convert(const ConvertFlags& flags);
void inspect(const InspectFlags& flags);
void check(const CheckFlags& flags);
void bench(const BenchFlags& flags);

inline bool normalizes(const CopyOptions& copy) {
  return !copy.mean.empty() || !copy.stddev.empty();
}

/// Whether normalised values lose their fractions in `to`, which is seldom meant.
inline bool truncates(const CopyOptions& copy, const TensorDesc& to) {
  return normalizes(copy) && !is_floating_point(to.get_dtype()) && !to.get_quantization();
}

inline Device open_device(const std::optional<std::string>& uri) {
  return uri ? Device::open(*uri) : Device::open();
}

/// The format that the extension picks, if it picks one.
std::optional<FileFormat> format_named_by(const std::string& path);

/// Opens it, with the remedies for a raw file in the flags' own words.
TensorFile open_source(const Source& source);

}  // namespace tbuf::command
