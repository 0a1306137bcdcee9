#include "requant/plugin/op.h"

#include <dmlc/parameter.h>
#include <dmlc/registry.h>

#include <algorithm>
#include <array>

#include "requant/plugin/format.h"
#include "requant/plugin/op_attrs.h"

namespace dmlc {
DMLC_REGISTRY_ENABLE(::requant::Op);
}

namespace requant {
namespace {

using Registry = dmlc::Registry<Op>;

/// MXNet's spelling for a note that no operator reads.
bool IsHidden(const std::string& key) {
  return key.size() > 4 && key.compare(0, 2, "__") == 0 &&
         key.compare(key.size() - 2, 2, "__") == 0;
}

}  // namespace

Op& Op::Register(const std::string& name) { return Registry::Get()->__REGISTER_OR_GET__(name); }

const Op* Op::Find(const std::string& name) { return Registry::Find(name); }

std::vector<const Op*> Op::All() { return Registry::List(); }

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

std::vector<std::any> Op::Parse(const Attrs& attrs) const {
  // As in MXNet, an operator without parameters lets any attribute pass.
  if (parsers_.empty()) return {};
  Attrs unread = attrs;
  std::vector<std::any> params;
  try {
    for (const ParamParser& parser : parsers_) params.push_back(parser.parse(unread));
  } catch (const dmlc::Error& error) {
    std::string message = error.what();
    std::replace(message.begin(), message.end(), '\n', ' ');
    Fail("{}. {} lists the attributes", message,
         Format(OptionName("DescribeOperator(\"{}\")"), name));
  }
  for (const auto& [key, value] : unread) {
    if (!IsHidden(key) && std::count(ignored_attrs_.begin(), ignored_attrs_.end(), key) == 0) {
      Fail(ErrorKind::kUnsupported, "the attribute '{}' is unknown. {} lists the attributes", key,
           Format(OptionName("DescribeOperator(\"{}\")"), name));
    }
  }
  return params;
}

OperatorInfo Op::Info() const {
  constexpr std::array kTags = {"none", "support", "must"};
  const QuantizeType* tag = attr<FQuantizable>();
  OperatorInfo info{name, aliases_, description_, inputs_, outputs_, {}, {}};
  info.quantizable = kTags.at(static_cast<size_t>(tag != nullptr ? *tag : QuantizeType::kNone));
  for (const ParamParser& parser : parsers_) {
    for (OperatorAttribute& field : parser.describe()) info.attributes.push_back(std::move(field));
  }
  return info;
}

}  // namespace requant
