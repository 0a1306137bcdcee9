#include "requant/plugin/op.h"

#include <dmlc/parameter.h>
#include <dmlc/registry.h>

#include <algorithm>
#include <array>

#include "graph/registry/registry.h"
#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"

namespace dmlc {
DMLC_REGISTRY_ENABLE(::requant::Op);
}

namespace requant {
namespace {

using Registry = dmlc::Registry<Op>;

/// Checks once, when all that the program was linked with has been registered.
void RequireWholeRegistry() {
  static const Names kMissing = MissingOperators();
  if (kMissing.empty()) return;
  Fail("the program extends {}, but there is no such operator. Check the name in REQUANT_EXTEND_OP",
       QuoteList(kMissing));
}

}  // namespace

Names MissingOperators() {
  Names missing;
  for (const Op* op : Registry::List()) {
    if (!op->is_registered()) missing.push_back(op->name);
  }
  return missing;
}

bool IsHiddenAttr(const std::string& key) {
  return key.size() > 4 && key.compare(0, 2, "__") == 0 &&
         key.compare(key.size() - 2, 2, "__") == 0;
}

Op& Op::Register(const std::string& name) {
  Op& op = Extend(name);
  op.is_registered_ = true;
  return op;
}

Op& Op::Extend(const std::string& name) { return Registry::Get()->__REGISTER_OR_GET__(name); }

const Op* Op::Find(const std::string& name) {
  RequireWholeRegistry();
  const Op* op = Registry::Find(name);
  return op != nullptr && op->is_registered_ ? op : nullptr;
}

std::vector<const Op*> Op::All() {
  RequireWholeRegistry();
  std::vector<const Op*> ops;
  for (const Op* op : Registry::List()) {
    if (op->is_registered_) ops.push_back(op);
  }
  return ops;
}

Op& Op::describe(std::string text) {
  description_ = std::move(text);
  return *this;
}

Op& Op::alias(const Names& aliases) {
  for (const std::string& other : aliases) {
    Registry::Get()->AddAlias(name, other);
    aliases_.push_back(other);
  }
  return *this;
}

Op& Op::inputs(Names names) { return inputs(std::move(names), nullptr); }

Op& Op::inputs(Names usual, NamesOf names_of) {
  inputs_ = std::move(usual);
  inputs_of_ = std::move(names_of);
  return *this;
}

Op& Op::training_inputs(Names names) {
  training_inputs_ = std::move(names);
  return *this;
}

Op& Op::outputs(Names names) { return outputs(std::move(names), nullptr); }

Op& Op::outputs(Names usual, NamesOf names_of) {
  outputs_ = std::move(usual);
  outputs_of_ = std::move(names_of);
  return *this;
}

Op& Op::ignore_attrs(const Names& names) {
  ignored_attrs_.insert(ignored_attrs_.end(), names.begin(), names.end());
  return *this;
}

Op& Op::params_of(const Op& other) {
  parsers_.insert(parsers_.end(), other.parsers_.begin(), other.parsers_.end());
  return ignore_attrs(other.ignored_attrs_);
}

std::optional<Error> Op::ParseInto(const Attrs& attrs, std::vector<std::any>& params) const {
  // As in MXNet, an operator without parameters lets any attribute pass.
  if (parsers_.empty()) return std::nullopt;
  const auto refusal = [&](ErrorKind kind, const std::string& cause) {
    return Error(kind, Format("{}. {} lists the attributes", cause,
                              Format(OptionName("DescribeOperator(\"{}\")"), name)));
  };
  Attrs unread = attrs;
  try {
    for (const ParamParser& parser : parsers_) params.push_back(parser.parse(unread));
  } catch (const dmlc::Error& error) {
    std::string message = error.what();
    std::replace(message.begin(), message.end(), '\n', ' ');
    return refusal(ErrorKind::kOther, message);
  }
  for (const auto& [key, value] : unread) {
    if (!IsHiddenAttr(key) && std::count(ignored_attrs_.begin(), ignored_attrs_.end(), key) == 0) {
      return refusal(ErrorKind::kUnsupported, Format("the attribute '{}' is unknown", key));
    }
  }
  return std::nullopt;
}

std::vector<std::any> Op::Parse(const Attrs& attrs) const {
  std::vector<std::any> params;
  if (const std::optional<Error> error = ParseInto(attrs, params)) throw Error(*error);
  return params;
}

bool Op::Accepts(const Attrs& attrs) const {
  std::vector<std::any> params;
  return !ParseInto(attrs, params);
}

OperatorInfo Op::Info() const {
  constexpr std::array kTags = {"none", "support", "must"};
  const QuantizeType* tag = attr<FQuantizable>();
  OperatorInfo info{name, aliases_, description_, inputs_, outputs_, {}, {}};
  // Files add aliases in whatever order they were linked.
  std::sort(info.aliases.begin(), info.aliases.end());
  info.quantizable = kTags.at(static_cast<size_t>(tag != nullptr ? *tag : QuantizeType::kNone));
  for (const ParamParser& parser : parsers_) {
    for (OperatorAttribute& field : parser.describe()) info.attributes.push_back(std::move(field));
  }
  return info;
}

}  // namespace requant
