// The tbuf command's flags, and its exit status.
#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "tools/tbuf/commands.h"
#include "tools/tbuf/output.h"
#include "tools/tbuf/values.h"

namespace tbuf::command {
namespace {

using Text = const std::string&;

/// A flag with one value. Whatever `take` throws is wrong usage.
CLI::Option* add_value(CLI::App& app, Text flag, Text value_name, Text help,
                       const std::function<void(Text)>& take) {
  const auto checked = [flag, take](const CLI::results_t& values) {
    try {
      take(values.front());
    } catch (const std::runtime_error& error) {
      throw CLI::ValidationError(flag, error.what());
    }
    return true;
  };
  return app.add_option(flag, checked, help)->type_name(value_name);
}

void add_device(CLI::App& app, std::optional<std::string>& device) {
  add_value(app, "--device", "URI", "The device (default: TBUF_DEVICE, else auto)",
            [&](Text uri) { device = uri; });
}

void add_source(CLI::App& app, Text name, Text help, Source& source) {
  LoadOptions& options = source.options;
  app.add_option(name, source.path, help)->required();
  add_value(app, "--tensor", "NAME", "Only this tensor, of a file that holds several",
            [&](Text text) { options.tensor = text; });
  add_value(app, "--shape", "A,B,...", "The shape of raw input; one size may be -1",
            [&](Text text) { options.shape = parse_list<std::int64_t>(text, ",xX"); });
  add_value(app, "--input-dtype", "T", "The dtype of input that does not state it",
            [&](Text text) { options.dtype = parse_dtype(text); });
}

void set_layouts(ConvertFlags& flags, std::string_view text) {
  const std::size_t colon = text.find(':');
  flags.from_layout = trim(text.substr(0, colon));
  flags.to_layout = colon == text.npos ? flags.from_layout : trim(text.substr(colon + 1));
  for (std::string* layout : {&flags.from_layout, &flags.to_layout}) {
    for (char& label : *layout) label = std::toupper(label, std::locale::classic());
  }
  if (flags.from_layout.empty() ||
      !std::ranges::is_permutation(flags.from_layout, flags.to_layout)) {
    throw UsageError(concat(quote(text), " must be the same letters twice, such as NHWC:NCHW"));
  }
}

void add_quantization(CLI::App& app, ConvertFlags& flags) {
  CLI::Option* scale = add_value(app, "--scale", "S[,S...]", "Quantise as ONNX does",
                                 [&](Text text) { flags.scales = parse_values<float>(text); });
  add_value(app, "--zero-point", "Z[,Z...]", "The integer that stands for 0", [&](Text text) {
    flags.zero_points = parse_values<std::int32_t>(text);
  })->needs(scale);
  add_value(app, "--axis", "K", "The axis of several scales (default: C, else 1)", [&](Text text) {
    flags.axis = parse_number<int>(text);
  })->needs(scale);
  add_value(app, "--fix-point", "N", "Quantise with scale 2^-N, as AMD's DPU does", [&](Text text) {
    flags.fix_point = parse_number<int>(text);
  })->excludes(scale);
  app.footer("The quantisation describes the output if that is an integer type, else the input.");
}

std::vector<CLI::Option*> add_normalization(CLI::App& app, CopyOptions& copy) {
  return {add_value(app, "--mean", "A,B,C", "Subtract from each channel",
                    [&](Text text) { copy.mean = parse_values<float>(text); }),
          add_value(app, "--std", "A,B,C", "Then divide each channel",
                    [&](Text text) { copy.stddev = parse_values<float>(text); }),
          app.add_flag("--reverse-channels", copy.reverse_channels, "Turn RGB into BGR, first")};
}

PictureFlags::Size parse_size(Text text) {
  const std::vector<int> sides = parse_list<int>(text, ",xX");
  const auto is_side = [](int side) { return side >= 1 && side <= TBUF_MAX_FRAME_SIDE; };
  if (sides.empty() || sides.size() > 2 || text.ends_with('x') ||
      !std::ranges::all_of(sides, is_side)) {
    throw UsageError(concat(quote(text), " must be a width and a height from 1 to ",
                            TBUF_MAX_FRAME_SIDE, ", such as 640x480, or one for both"));
  }
  return {sides.front(), sides.back()};
}

PreprocessOptions::Pad parse_pad(Text text) {
  const std::vector<int> levels = parse_values<int>(text);
  const auto is_level = [](int level) { return level >= 0 && level <= 255; };
  if ((levels.size() != 1 && levels.size() != 3) || !std::ranges::all_of(levels, is_level)) {
    throw UsageError(concat(quote(text), " must be one level from 0 to 255, or three"));
  }
  return {levels.front(), levels[levels.size() / 2], levels.back()};
}

std::vector<CLI::Option*> add_fitting(CLI::App& app, PictureFlags& flags) {
  PreprocessOptions& options = flags.options;
  return {
      add_value(app, "--size", "WxH", "The width and height, or one number for both",
                [&](Text text) { flags.size = parse_size(text); }),
      add_value(app, "--fit", "FIT", "stretch (the default), letterbox or crop",
                [&](Text text) { options.fit = parse_fit(text); }),
      add_value(app, "--filter", "FILTER", "bilinear (the default), nearest or bicubic",
                [&](Text text) { options.filter = parse_filter(text); }),
      app.add_flag("--antialias", options.antialias, "Shrink as Pillow does, not as OpenCV does"),
      add_value(app, "--pad", "A[,B,C]", "The level around a letterbox (default: 0)",
                [&](Text text) { options.pad = parse_pad(text); })};
}

void group_for_pictures(const std::vector<CLI::Option*>& options, PictureFlags& flags) {
  for (CLI::Option* option : options) {
    option->group("For a JPEG or PNG input")->each([&flags, name = option->get_name()](Text) {
      if (flags.first_given.empty()) flags.first_given = name;
    });
  }
}

void add_flags(CLI::App& app, ConvertFlags& flags) {
  add_source(app, "IN", "A .npy, .npz, .safetensors, .pb, .tensor, .bin, .raw, .jpg or .png file",
             flags.source);
  app.add_option("OUT", flags.output, "Its extension picks the format; .png shows the tensor")
      ->required();
  add_device(app, flags.device);
  add_value(app, "--dtype", "T", "The output's dtype (default: the input's)",
            [&](Text text) { flags.dtype = parse_dtype(text); });
  add_value(app, "--layout", "FROM:TO", "Permute, as in NHWC:NCHW; NHWC alone only labels",
            [&](Text text) { set_layouts(flags, text); });
  add_normalization(app, flags.copy);
  add_quantization(app, flags);
  app.add_flag("--compress", flags.compress, "Compress a .npz output");
  std::vector<CLI::Option*> for_pictures = add_fitting(app, flags.picture);
  for_pictures.push_back(app.add_flag("--gray", flags.picture.gray, "Give one channel, the luma"));
  group_for_pictures(for_pictures, flags.picture);
}

void add_settings(CLI::App& app, std::map<std::string, std::string>& settings) {
  const auto set = [&settings](Text key, Text value) {
    if (!settings.emplace(key, value).second) throw UsageError(quote(key) + " is set twice");
  };
  const auto set_each = [set](const CLI::results_t& pairs) {
    for (Text pair : pairs) {
      const std::size_t split = pair.find('=');
      if (split == 0 || split == pair.npos) {
        throw UsageError("--set takes KEY=VALUE, not " + quote(pair));
      }
      set(trim(pair.substr(0, split)), pair.substr(split + 1));
    }
    return true;
  };
  app.add_option("--set", set_each, "A setting of a model's engine, such as threads=1")
      ->type_name("KEY=VALUE")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void add_flags(CLI::App& app, RunFlags& flags) {
  app.add_option("PIPELINE", flags.pipeline, "A pipeline's JSON file, or an .onnx or .ort model")
      ->required();
  add_device(app, flags.device);
  const auto add_files = [&](Text flag, Text help, std::vector<std::string>& files) {
    const auto take = [&files](const CLI::results_t& values) { return files = values, true; };
    return app.add_option(flag, take, help)
        ->type_name("NAME=FILE")
        ->expected(1, -1)
        ->allow_extra_args();
  };
  add_files("--input", "The file for each input; one with a default needs none", flags.inputs);
  add_files("--output", "A file for each output that is wanted", flags.outputs)->required();
  add_settings(app, flags.settings);
  app.add_flag("--stats", flags.stats,
               "Print the providers, the transfers, and what was staged or synced in vain");
  group_for_pictures(add_fitting(app, flags.picture), flags.picture);
  group_for_pictures(add_normalization(app, flags.copy), flags.picture);
}

void add_flags(CLI::App& app, InspectFlags& flags) {
  add_source(app, "FILE", "A .npy, .npz, .safetensors, .pb, .tensor, .bin or .raw file",
             flags.source);
  app.add_flag("--json", flags.json, "Print JSON");
}

void add_flags(CLI::App& app, DevicesFlags& flags) {
  app.add_flag("--json", flags.json, "Print JSON");
}

void add_flags(CLI::App& app, CheckFlags& flags) {
  app.add_option("URI,--device", flags.device, "The device")->required();
  app.add_option("--peer", flags.peer, "A second device, for the checks that need two")
      ->type_name("URI");
  app.add_option("--only", flags.only, "Run only the checks whose names contain this")
      ->type_name("TEXT");
  add_value(app, "--time-limit", "S", "End if one check takes longer (default: 120; 0: never)",
            [&](Text text) { flags.time_limit = parse_number<unsigned>(text); });
}

void add_flags(CLI::App& app, BenchFlags& flags) {
  app.add_option("URI,--device", flags.device, "The device")->required();
  add_value(app, "--seconds", "S", "The time for each measurement (default: 0.1)", [&](Text text) {
    flags.seconds = parse_number<double>(text);
    if (flags.seconds < 0 || flags.seconds > 3600) throw UsageError("it must be from 0 to 3600");
  });
  app.add_flag("--json", flags.json, "Print JSON");
}

template <class Flags>
void add_command(CLI::App& app, Text name, Text help, void (*execute)(const Flags&)) {
  const auto flags = std::make_shared<Flags>();
  add_flags(*app.add_subcommand(name, help)->callback([=] { execute(*flags); }), *flags);
}

int report(int status, std::string_view message) {
  std::cerr << "tbuf: " << printable(message) << (status == 2 ? " (see --help)\n" : "\n");
  return status;
}

int execute(int argc, char** argv) {
  CLI::App app("Moves, converts and runs tensors on any device.", "tbuf");
  app.set_version_flag("--version", "tbuf " TBUF_VERSION);
  app.require_subcommand(0, 1);
  add_command(app, "devices", "List the devices, and why any is unusable", devices);
  add_command(app, "run", "Run a pipeline on tensor files or pictures", run);
  add_command(app, "convert",
              "Change a tensor's or a picture's format, dtype, layout or quantisation", convert);
  add_command(app, "inspect", "Show a file's names, shapes, dtypes, ranges and values", inspect);
  add_command(app, "check", "Run the conformance suite on a device", check);
  add_command(app, "bench", "Measure a device's allocations, syncs, copies and conversions", bench);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) {
      return report(2, "name a command: devices, run, convert, inspect, check or bench");
    }
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report(2, error.what());
  } catch (const UsageError& error) {
    return report(2, error.what());
  } catch (const std::bad_alloc&) {
    return report(1, "out of host memory");
  } catch (const std::exception& error) {
    return report(1, error.what());
  }
  return std::cout.flush() ? 0 : report(1, "cannot write to standard output");
}

}  // namespace
}  // namespace tbuf::command

int main(int argc, char** argv) {
  // Passing `ulimit -f` is then a failed write, with a message.
  std::signal(SIGXFSZ, SIG_IGN);
  return tbuf::command::execute(argc, argv);
}
