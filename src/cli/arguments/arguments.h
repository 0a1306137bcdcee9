#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "requant/data.h"
#include "requant/quantize.h"
#include "requant/session.h"

namespace requant::cli {

/// The call itself is wrong, whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct ModelFiles {
  std::string path;
  std::string params;
  std::vector<std::string> outputs = {};  ///< Where its graph is cut.
};

/// Shapes of inputs by name. The empty name stands for a model's only input.
using ShapesByName = std::map<std::string, Shape>;

struct Arguments;
struct Report;
using Command = Report (*)(const Arguments&);

/// One call of the program. A command reads the fields that it has flags for.
struct Arguments {
  Command command = nullptr;
  std::vector<std::string> words;  ///< As they were given, from the command's name on.
  bool json = false;
  std::vector<std::string> plugins;
  SessionOptions session;

  ModelFiles model;
  ModelFiles int8_model;
  ShapesByName shapes;
  std::string output;
  std::string report;
  OutputKinds kinds;
  bool allow_damage = false;

  std::string data_path;
  DataOptions data;

  QuantizeOptions quantize;
  std::vector<std::string> statistics_paths;
  std::string ranges_path;
  std::string saved_ranges_path;
  std::optional<double> max_drop;  ///< In points of accuracy.
  Goal goal;                       ///< Without a measure of the drop.
  std::string check_path;

  std::vector<std::string> inputs;  ///< Each is FILE or NAME=FILE.

  bool nodes = false;

  int runs = 50;
  int warmup = 5;
  bool profile = false;
  std::optional<int> cache;  ///< The positions from which a decoder's cache grows.

  std::string operator_name;
  bool onnx_operators = false;
};

/// Gives nothing if it has answered --help or --version. Throws UsageError.
std::optional<Arguments> ParseArguments(int argc, const char* const* argv);

}  // namespace requant::cli
