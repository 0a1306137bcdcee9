#include "commands.h"
#include "model_files.h"
#include "text.h"

namespace requant::cli {

Report ConvertCommand(const Arguments& args) {
  CheckModelOutput(args.output, args.model);
  const std::vector<std::string> files = Save(LoadModel(args.model, args.shapes), args.output);
  return {"wrote " + Join(files) + "\n", Json::Object({{"files", files}})};
}

}  // namespace requant::cli
