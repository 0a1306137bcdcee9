// Loading plugins, and running their passes.

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "graph/registry/registry.h"
#include "requant/inspect.h"
#include "requant/plugin/extend.h"
#include "requant/plugin/format.h"

namespace requant {
namespace {

std::vector<std::pair<std::string, Pass>>& Passes() {
  static std::vector<std::pair<std::string, Pass>> passes;
  return passes;
}

/// The version in the mark that requant/plugin.h leaves in a library.
std::optional<std::string> MarkedVersion(const std::string& path) {
  constexpr std::string_view kMark = "requant plugin for version ";
  std::ifstream file(path, std::ios::binary);
  for (std::string text; std::getline(file, text, '\0');) {
    const size_t start = text.find(kMark);
    if (start != std::string::npos) return text.substr(start + kMark.size());
  }
  return std::nullopt;
}

std::pair<std::set<std::string>, std::vector<std::string>> InterfaceOf(const Graph& graph) {
  std::pair<std::set<std::string>, std::vector<std::string>> names;
  for (const Node& node : graph.nodes) {
    if (node.is_input()) names.first.insert(node.name);
  }
  for (const Output& output : graph.outputs) names.second.push_back(output.name);
  return names;
}

Graph Apply(const Pass& pass, Graph graph) {
  const auto interface = InterfaceOf(graph);
  pass(graph);
  GraphBuilder builder;
  for (Node& node : graph.nodes) builder.Add(std::move(node));
  Graph checked = std::move(builder).Finish(graph.outputs);
  if (InterfaceOf(checked) != interface) Fail("it changed the model's inputs or outputs");
  return checked;
}

}  // namespace

void LoadPlugin(const std::string& path) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) {
    Fail(ErrorKind::kFileAccess,
         "cannot load the plugin '{}': there is no such file. Give a shared library's path", path);
  }
  const std::optional<std::string> built_for = MarkedVersion(path);
  if (!built_for) {
    Fail(ErrorKind::kInvalidFile,
         "cannot load the plugin '{}': it must be a shared library that includes requant/plugin.h",
         path);
  }
  if (*built_for != Version()) {
    Fail(ErrorKind::kUnsupported,
         "the plugin '{}' was built for requant {}, but this is {}. Build it again with this "
         "version's requant/plugin.h",
         path, *built_for, Version());
  }
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  // A library's code runs only the first time, but it is as faulty the next.
  static std::map<void*, Names> missing_by_library;
  Op::All();  // Checks the program's own operators, so that the plugin is not blamed for them.
  const Names missing_before = MissingOperators();
  // Without a folder in the path, dlopen would search the system's libraries.
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    Fail(ErrorKind::kInvalidFile,
         "cannot load the plugin '{}': {}. It must be a shared library built for requant {}", path,
         dlerror(), Version());
  }
  Names& missing = missing_by_library[library];
  for (const std::string& name : MissingOperators()) {
    if (std::count(missing_before.begin(), missing_before.end(), name) == 0)
      missing.push_back(name);
  }
  if (!missing.empty()) {
    Fail(
        "the plugin '{}' extends {}, but there is no such operator. Check the name, or first load "
        "the plugin that registers it",
        path, QuoteList(missing));
  }
}

bool RegisterPass(const std::string& name, Pass pass) {
  Passes().emplace_back(name, std::move(pass));
  return true;
}

Graph WithRegisteredPasses(Graph graph) {
  for (const auto& [name, pass] : Passes()) {
    try {
      graph = Apply(pass, std::move(graph));
    } catch (const std::exception& error) {
      Fail("the pass '{}' failed: {}. Mend its plugin, or leave that out", name, error.what());
    }
  }
  return graph;
}

}  // namespace requant
