#include <fmt/core.h>

#include "commands/commands.h"
#include "commands/model_files.h"
#include "commands/read_back.h"
#include "output/describe.h"
#include "requant/convert.h"

namespace requant::cli {

Report ConvertCommand(const Arguments& args) {
  CheckModelOutput(args.output, args.model);
  const Model model = LoadModel(args.model, args.shapes);
  std::vector<std::string> warnings = SaveWarnings(model, args.output);
  const bool is_random = args.data_path.empty();
  std::unique_ptr<DataSource> sample;
  if (!is_random) {
    sample = OpenData(args.data_path, model, args.data);
  } else if (const std::optional<Feed> feed = RandomSample(model, args, "--data", warnings)) {
    sample = OpenData({{*feed, {}, ""}});
  }
  const std::vector<std::string> files = Save(model, args.output);
  PrintWarnings(warnings);

  const Model written = LoadWrittenFile(args);
  std::string text = "wrote " + Join(files) + "\n";
  Json check;
  int64_t sizes = 0;
  if (sample != nullptr) {
    const ReadBack read_back = CheckWrittenFile(model, written, *sample, args);
    const Comparison& comparison = read_back.comparison;
    sizes = read_back.sizes;
    text += fmt::format("read back, and compared on {} at {}\n",
                        is_random ? "a random sample" : Counted(comparison.samples, "sample"),
                        Counted(sizes, "size"));
    for (const std::string& line : OutputErrorLines(comparison))
      text += fmt::format("  {}\n", line);
    check = ComparisonJson(comparison);
  }
  return {text, Json::object({{"files", files},
                              {"check", check},
                              {"sizes_read_back", sizes},
                              {"warnings", warnings}})};
}

}  // namespace requant::cli
