#include "arguments/arguments.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>

#include "arguments/flag_values.h"
#include "arguments/typos.h"
#include "commands/commands.h"
#include "commands/model_files.h"
#include "requant/error.h"
#include "requant/inspect.h"

namespace requant::cli {
namespace {

using Words = std::vector<std::string>;

/// How many words one use of a flag such as --exclude takes.
enum class ListFlags { kTakeAllWords, kTakeOneWord };

Target TargetByEnding(const std::string& path) {
  return IsOnnxPath(path) ? Target::kOnnx : Target::kRequant;
}

bool NamesOutputFile(const std::string& word) {
  const std::string ending = CLI::detail::to_lower(std::filesystem::path(word).extension());
  return ending == ".npz" || ending == ".json" || ending == ".onnx";
}

OutputKinds ParseKinds(const Words& words) {
  OutputKinds kinds;
  for (const std::string& word : words) {
    const size_t equals = word.rfind('=');
    const bool is_named = equals != std::string::npos;
    kinds[is_named ? word.substr(0, equals) : ""] =
        ParseOutputKind(is_named ? word.substr(equals + 1) : word);
  }
  return kinds;
}

/// Declares the commands and their flags, and reads one call.
class Parser {
 public:
  explicit Parser(ListFlags list_flags) : list_flags_(list_flags) {
    app_.set_version_flag("--version", "requant " + Version());
    app_.require_subcommand(0, 1);
    app_.get_formatter()->column_width(34);
    app_.footer("`requant COMMAND --help` lists the flags of a command.");
    DeclareQuantize();
    DeclareCalibrate();
    DeclareRun();
    DeclareCompare();
    DeclareConvert();
    DeclareInspect();
    DeclareBench();
    DeclareOps();
  }

  std::optional<Arguments> Parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& help_or_version) {
      app_.exit(help_or_version);
      return std::nullopt;
    } catch (const CLI::ParseError&) {
      RefuseTypos(app_);
      throw;
    }
    if (args_.command == nullptr) {
      throw UsageError(
          "name a command: quantize, calibrate, run, compare, convert, inspect, bench or ops");
    }
    SettleOutputs();
    args_.words.assign(argv + 1, argv + argc);
    args_.kinds = ParseKinds(kinds_);
    args_.shapes = ParseShapes(shapes_);
    args_.data.pictures = ParsePictureFlags(pictures_);
    args_.data.batch_size = batch_.value_or(LargestBatch(args_.shapes));
    if (method_) args_.quantize.method = ParseCalibrationMethod(*method_);
    if (mode_) args_.quantize.mode = ParseQuantizeMode(*mode_);
    args_.quantize.target = target_ ? ParseTarget(*target_) : TargetByEnding(args_.output);
    return args_;
  }

 private:
  void DeclareQuantize() {
    AddCommand("quantize", "Make an int8 model from a float one", QuantizeCommand);
    AddModel();
    Add("--calib", "DATA", args_.data_path, "Typical inputs, from which ranges are chosen");
    AddOutputFile("OUT", "The model to write, as x-symbol.json or x.onnx");
    Add("--method", "NAME", method_, "auto (the default), naive, entropy, percentile, mse or none");
    Add("--mode", "NAME", mode_, "smart (the default), or full for all that can be int8");
    Add("--target", "NAME", target_,
        "Who runs it: requant, mxnet or onnx (default: by OUT's ending)");
    AddCount("--weight-bits", 1, args_.quantize.weight_bits,
             "8 (the default), or 4 for dense layers and embeddings");
    AddList("--exclude", "NAME", args_.quantize.exclude, "Nodes that stay in float");
    AddList("--exclude-op", "OP", args_.quantize.exclude_ops, "Operators that stay in float");
    AddList("--enable", "NAME", args_.quantize.enable, "Techniques to add to the method");
    AddList("--disable", "NAME", args_.quantize.disable, "Techniques to take from it");
    AddList("--stats", "FILE", args_.statistics_paths, "Statistics that `calibrate` wrote");
    Add("--ranges", "FILE", args_.ranges_path, "Ranges to take in place of the chosen ones");
    Add("--save-ranges", "FILE", args_.saved_ranges_path, "Write the ranges as JSON");
    AddGoalFlags();
    AddCheckFlags();
    AddDataFlags();
  }

  void AddGoalFlags() {
    AddNumber("--min-sqnr", "DB", args_.goal.min_sqnr_db,
              "Repair until every output has this SQNR");
    AddNumber("--max-drop", "POINTS", args_.max_drop, "Repair until accuracy drops by no more");
    Add("--labels", "FILE", args_.data.labels, "Class numbers for --max-drop");
    Add("--data", "DATA", args_.check_path, "What those label (default: the calibration data)");
    AddNumber("--max-seconds", "S", args_.goal.max_seconds, "Stop repairing then (default: 600)");
    AddCount("--max-trials", 1, args_.goal.max_trials, "Or after so many models (default: 100)");
  }

  void DeclareCalibrate() {
    AddCommand("calibrate", "Gather or merge statistics for quantize", CalibrateCommand);
    AddModel();
    Add("--calib", "DATA", args_.data_path, "Typical inputs");
    AddList("--stats", "FILE", args_.statistics_paths, "Earlier statistics, to be merged");
    AddOutputFile("OUT.npz", "Gets the statistics");
    AddDataFlags();
  }

  void DeclareRun() {
    AddCommand("run", "Run a model on arrays", RunCommand);
    AddModel();
    AddList("--input", "[NAME=]FILE", args_.inputs, "An .npy, or an .npz of inputs")->required();
    AddOutputFile("OUT.npz", "Gets one array an output");
    AddNoFuse();
  }

  void DeclareCompare() {
    AddCommand("compare", "Measure an int8 model against the float one", CompareCommand);
    Add("FLOAT", "", args_.model.path, "The reference model")->required();
    Add("INT8", "", args_.int8_model.path, "The model to measure")->required();
    Add("--data", "DATA", args_.data_path, "The inputs to compare on")->required();
    Add("--labels", "FILE", args_.data.labels, "Class numbers, as a text table or an .npy");
    Add("--params", "FILE", args_.model.params, "The parameter file of FLOAT");
    Add("--int8-params", "FILE", args_.int8_model.params, "The parameter file of INT8");
    AddCheckFlags();
    AddShapesAndOutputs();
    AddDataFlags();
  }

  void DeclareConvert() {
    AddCommand("convert", "Write a model in another format, and check the result", ConvertCommand);
    AddModel();
    AddOutputFile("OUT", "The model to write, as x-symbol.json or x.onnx");
    Add("--data", "DATA", args_.data_path, "The inputs to check on (default: a random sample)");
    AddDataFlags();
  }

  void DeclareInspect() {
    AddCommand("inspect", "Show a model's inputs, outputs, operators and size", InspectCommand);
    AddModel();
    command_->add_flag("--nodes", args_.nodes, "List each node, with its scheme and range");
  }

  void DeclareBench() {
    AddCommand("bench", "Time a model", BenchCommand);
    AddModel();
    AddList("--input", "[NAME=]FILE", args_.inputs, "As for run (default: random values)");
    AddCount("--cache", 0, args_.cache, "Time a decoder's tokens, as its cache grows from N");
    AddCount("--runs", 1, args_.runs, fmt::format("Timed runs (default {})", args_.runs));
    AddCount("--warmup", 0, args_.warmup, fmt::format("Runs before those ({})", args_.warmup));
    command_->add_flag("--profile", args_.profile, "Also time each step and operator");
    AddNoFuse();
  }

  void DeclareOps() {
    AddCommand("ops", "List the operators, or describe one", OpsCommand);
    Add("NAME", "", args_.operator_name, "An operator's name or alias");
    command_->add_flag("--onnx", args_.onnx_operators, "List the ONNX operators that can be read")
        ->excludes("NAME");
  }

  /// Starts a command, to which the flags that follow belong.
  void AddCommand(const std::string& name, const std::string& help, Command command) {
    command_ = app_.add_subcommand(name, help)->group("Commands")->footer("");
    command_->callback([this, command] { args_.command = command; });
    command_->add_flag("--json", args_.json, "Print the result as one JSON object");
    AddCount("--threads", 0, args_.session.threads, "Threads (default: as many as are allowed)");
    AddList("--plugin", "LIB", args_.plugins, "Shared libraries that add operators");
  }

  void AddModel() {
    Add("MODEL", "", args_.model.path, "x-symbol.json, the prefix x, or x.onnx")->required();
    Add("--params", "FILE", args_.model.params, "The parameter file, if it is not beside MODEL");
    AddShapesAndOutputs();
  }

  void AddShapesAndOutputs() {
    AddList("--shape", "[NAME=]N,C,H,W", shapes_, "The shapes of inputs");
    AddList("--output", "NAME", args_.model.outputs, "Tensors or nodes at which the model ends");
  }

  void AddOutputFile(const std::string& placeholder, const std::string& help) {
    Add("-o", placeholder, args_.output, help + " (required)");
  }

  /// Where -o is absent, --output also serves as its long form.
  void SettleOutputs() {
    const CLI::Option* file = app_.get_subcommands().front()->get_option_no_throw("-o");
    Words& words = args_.model.outputs;
    if (file != nullptr && file->count() == 0) {
      const auto found = std::find_if(words.begin(), words.end(), NamesOutputFile);
      if (found == words.end()) {
        throw UsageError(
            "name the file to write with -o or --output. It ends in .npz for run, and else in "
            "-symbol.json or .onnx");
      }
      args_.output = *found;
      words.erase(found);
    }
    args_.int8_model.outputs = words;
  }

  void AddCheckFlags() {
    AddList("--kind", "[NAME=]KIND", kinds_,
            "What outputs are: classes, tokens, embedding or values");
    command_->add_flag("--allow-damage", args_.allow_damage,
                       "Exit with 0, not 3, if it is damaged");
    Add("--report", "OUT.html", args_.report, "Write a page on error, ranges and time by layer");
  }

  void AddNoFuse() {
    command_->add_flag_callback(
        "--no-fuse", [this] { args_.session.fuse = false; }, "Run each operator on its own");
  }

  void AddDataFlags() {
    AddCount("--limit", 1, args_.data.limit, "Read at most this many samples");
    AddCount("--batch", 1, batch_, "Samples in one run (default: that of --shape, or 1)");
    command_->option_defaults()->group("Pictures");
    Add("--preset", "NAME", pictures_.preset, "imagenet; the flags below override it");
    Add("--resize", "N|H,W", pictures_.resize, "Scale the shorter side to N, or stretch to H,W");
    Add("--crop", "N|H,W", pictures_.crop, "Cut this size from the centre");
    Add("--letterbox", "N|H,W", pictures_.letterbox, "Fit into this size, with grey borders");
    AddList("--mean", "V[,V,V]", pictures_.mean, "Subtract this from values of 0 to 255");
    AddList("--std", "V[,V,V]", pictures_.std, "Then divide by this");
    command_->add_flag("--bgr", pictures_.bgr, "Order the channels blue, green, red");
  }

  template <class Text>
  CLI::Option* Add(const std::string& flag, const std::string& placeholder, Text& target,
                   const std::string& help) {
    const auto store = [&target](const std::string& word) { target = word; };
    return command_->add_option_function<std::string>(flag, store, help)->type_name(placeholder);
  }

  template <class Count>
  void AddCount(const std::string& flag, int least, Count& target, const std::string& help) {
    const auto store = [flag, least, &target](const std::string& word) {
      target = ParseCount(flag, word, least);
    };
    command_->add_option_function<std::string>(flag, store, help)->type_name("N");
  }

  template <class Number>
  void AddNumber(const std::string& flag, const std::string& placeholder, Number& target,
                 const std::string& help) {
    const auto store = [flag, &target](const double& value) {
      if (!std::isfinite(value)) throw UsageError(flag + " must be a finite number");
      target = value;
    };
    command_->add_option_function<double>(flag, store, help)->type_name(placeholder);
  }

  CLI::Option* AddList(const std::string& flag, const std::string& placeholder, Words& target,
                       const std::string& help) {
    return command_->add_option(flag, target, help)
        ->type_name(placeholder)
        ->allow_extra_args(list_flags_ == ListFlags::kTakeAllWords);
  }

  ListFlags list_flags_;
  CLI::App app_{"Quantizes MXNet and ONNX models to int8, and runs them.", "requant"};
  CLI::App* command_ = nullptr;
  Arguments args_;

  Words shapes_;
  Words kinds_;
  PictureFlags pictures_;
  std::optional<int> batch_;
  std::optional<std::string> method_;
  std::optional<std::string> mode_;
  std::optional<std::string> target_;
};

std::optional<Arguments> ParseEitherWay(int argc, const char* const* argv) {
  try {
    return Parser(ListFlags::kTakeAllWords).Parse(argc, argv);
  } catch (const CLI::RequiredError&) {
    // In `--exclude conv0 MODEL -o OUT`, the list has swallowed the model.
    return Parser(ListFlags::kTakeOneWord).Parse(argc, argv);
  }
}

}  // namespace

std::optional<Arguments> ParseArguments(int argc, const char* const* argv) {
  try {
    return ParseEitherWay(argc, argv);
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}. See --help", error.what()));
  } catch (const Error& unknown_name) {
    throw UsageError(unknown_name.what());
  }
}

}  // namespace requant::cli
