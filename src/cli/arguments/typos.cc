#include "arguments/typos.h"

#include <fmt/core.h>

#include <algorithm>
#include <string>
#include <vector>

#include "arguments/arguments.h"
#include "requant/spelling.h"

namespace requant::cli {
namespace {

/// The names have no `dashes`, which would make all flags seem alike.
void RefuseIfNear(const char* what, const char* dashes, const std::string& name,
                  const std::vector<std::string>& known) {
  if (name.empty() || std::count(known.begin(), known.end(), name) != 0) return;
  const std::vector<std::string> nearest = NearestNames(name, known, 1);
  if (nearest.empty()) return;
  throw UsageError(fmt::format("there is no {0} '{1}{2}'. Did you mean '{1}{3}'? See --help", what,
                               dashes, name, nearest[0]));
}

std::vector<std::string> CommandsOf(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands(nullptr)) names.push_back(command->get_name());
  return names;
}

std::vector<std::string> FlagsOf(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_options()) {
    names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
  }
  return names;
}

}  // namespace

void RefuseTypos(const CLI::App& app) {
  const std::vector<CLI::App*> named = app.get_subcommands();
  const std::vector<std::string> left = app.remaining(/*recurse=*/true);
  if (named.empty() && !left.empty()) RefuseIfNear("command", "", left[0], CommandsOf(app));
  for (const std::string& word : left) {
    if (word.rfind("--", 0) != 0) continue;
    RefuseIfNear("flag", "--", word.substr(2, word.find('=') - 2),
                 FlagsOf(named.empty() ? app : *named[0]));
  }
}

}  // namespace requant::cli
