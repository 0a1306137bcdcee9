#include <fmt/core.h>

#include "commands/commands.h"
#include "commands/model_files.h"
#include "output/describe.h"
#include "requant/convert.h"

namespace requant::cli {

Report ConvertCommand(const Arguments& args) {
  CheckModelOutput(args.output, args.model);
  const Model model = LoadModel(args.model, args.shapes);
  std::vector<std::string> warnings = SaveWarnings(model, args.output);
  const bool is_random = args.data_path.empty();
  const auto data = is_random ? nullptr : OpenData(args.data_path, model, args.data);
  const SavedModel saved = SaveAndCheck(model, args.output, {data.get(), args.session.threads});
  if (!saved.check) warnings.push_back(NotCheckedText(saved, "--data"));
  PrintWarnings(warnings);

  std::string text = "wrote " + Join(saved.files) + "\n";
  Json check;
  if (saved.check) {
    const Comparison& comparison = *saved.check;
    text += fmt::format("read back, and compared on {} at {}\n",
                        is_random ? "a random sample" : Counted(comparison.samples, "sample"),
                        Counted(saved.sizes, "size"));
    for (const std::string& line : OutputErrorLines(comparison))
      text += fmt::format("  {}\n", line);
    check = ComparisonJson(comparison);
  }
  return {text, Json::object({{"files", saved.files},
                              {"check", check},
                              {"sizes_read_back", saved.sizes},
                              {"warnings", warnings}})};
}

}  // namespace requant::cli
