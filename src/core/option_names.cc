#include "requant/option_names.h"

#include <atomic>
#include <memory>
#include <utility>

#include "requant/plugin/format.h"

namespace requant {
namespace {

using OptionNames = std::map<std::string, std::string>;

/// Never destroyed, since threads may still fail while the process exits.
std::shared_ptr<const OptionNames>* CurrentOptionNames() {
  static auto* const names = new std::shared_ptr<const OptionNames>(new OptionNames());
  return names;
}

}  // namespace

void SetOptionNames(OptionNames names) {
  std::atomic_store(CurrentOptionNames(), std::make_shared<const OptionNames>(std::move(names)));
}

std::string OptionName(const std::string& name) {
  const std::shared_ptr<const OptionNames> names = std::atomic_load(CurrentOptionNames());
  const auto found = names->find(name);
  return found != names->end() ? found->second : name;
}

}  // namespace requant
