// The registry as users see it.

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>

#include "requant/inspect.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op.h"

namespace requant {

std::vector<OperatorInfo> ListOperators() {
  std::vector<OperatorInfo> infos;
  for (const Op* op : Op::All()) infos.push_back(op->Info());
  std::sort(infos.begin(), infos.end(),
            [](const OperatorInfo& a, const OperatorInfo& b) { return a.name < b.name; });
  return infos;
}

OperatorInfo DescribeOperator(const std::string& name) {
  const Op* op = Op::Find(name);
  for (const char* prefix : {"_contrib_", "_requant_"}) {
    if (op == nullptr) op = Op::Find(prefix + name);
  }
  if (op == nullptr) Fail("there is no operator '{}'. `requant ops` lists them all", name);
  return op->Info();
}

void LoadPlugin(const std::string& path) {
  // Without a folder in the path, dlopen would search the system's libraries.
  if (dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    Fail("cannot load the plugin '{}': {}. It must be a shared library built for requant {}", path,
         dlerror(), Version());
  }
}

std::string Version() { return REQUANT_VERSION; }

}  // namespace requant
