// The registry as users see it.

#include <algorithm>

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
  if (op == nullptr)
    Fail(ErrorKind::kUnsupported, "there is no operator '{}'. {} lists them all", name,
         OptionName("ListOperators()"));
  return op->Info();
}

std::string Version() { return REQUANT_VERSION; }

}  // namespace requant
