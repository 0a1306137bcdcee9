#pragma once

// The operator registry. Like all of plugin/, this header is tied to one version of requant.

#include <any>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <typeindex>
#include <utility>
#include <vector>

#include "requant/error.h"
#include "requant/inspect.h"
#include "requant/plugin/graph.h"

namespace requant {

using Names = std::vector<std::string>;
using NamesOf = std::function<Names(const Node&)>;

/// How to parse one parameter struct. See plugin/parameter.h.
struct ParamParser {
  /// Removes the attributes that it knows.
  std::any (*parse)(Attrs& attrs);
  std::vector<OperatorAttribute> (*describe)();
};

template <class Param>
ParamParser ParserOf();

/// A name plus typed attributes. The attributes are in plugin/op_attrs.h.
class Op {
 public:
  /// Adds an operator, or goes on describing it.
  static Op& Register(const std::string& name);
  /// An operator that is registered elsewhere, earlier or later. If it never is, that is an error
  /// when the registry is first used, or when the plugin is loaded.
  static Op& Extend(const std::string& name);
  /// By name or alias. Null if there is none.
  static const Op* Find(const std::string& name);
  static std::vector<const Op*> All();

  Op& describe(std::string text);
  Op& alias(const Names& aliases);
  Op& inputs(Names names);
  /// For inputs that depend on attributes. `usual` is what the documentation shows.
  Op& inputs(Names usual, NamesOf names_of);
  /// Inputs after the others that only training reads, such as a label. Graphs leave them out.
  Op& training_inputs(Names names);
  Op& outputs(Names names);
  Op& outputs(Names usual, NamesOf names_of);
  /// Attributes that do not change the result. Any other unknown attribute is an error.
  Op& ignore_attrs(const Names& names);
  /// Takes the same attributes as an operator that is registered already.
  Op& params_of(const Op& other);
  /// Lets a function set what a family of operators shares.
  template <class Family>
  Op& family(const Family& describe_family) {
    describe_family(*this);
    return *this;
  }
  template <class... Params>
  Op& params() {
    (parsers_.push_back(ParserOf<Params>()), ...);
    return *this;
  }
  template <class Attr>
  Op& set_attr(typename Attr::Type value) {
    attrs_[typeid(Attr)].template emplace<typename Attr::Type>(std::move(value));
    return *this;
  }

  /// Null if the operator lacks the attribute.
  template <class Attr>
  const typename Attr::Type* attr() const {
    const auto found = attrs_.find(typeid(Attr));
    return found == attrs_.end() ? nullptr : std::any_cast<typename Attr::Type>(&found->second);
  }
  Names InputNames(const Node& node) const { return inputs_of_ ? inputs_of_(node) : inputs_; }
  Names OutputNames(const Node& node) const { return outputs_of_ ? outputs_of_(node) : outputs_; }
  const Names& training_input_names() const { return training_inputs_; }
  std::vector<std::any> Parse(const Attrs& attrs) const;
  /// Whether Parse would succeed.
  bool Accepts(const Attrs& attrs) const;
  OperatorInfo Info() const;
  bool is_registered() const { return is_registered_; }

  std::string name;

 private:
  /// Fills `params`, or tells what is wrong.
  std::optional<Error> ParseInto(const Attrs& attrs, std::vector<std::any>& params) const;

  bool is_registered_ = false;
  std::string description_;
  Names aliases_;
  Names inputs_{"data"};
  Names training_inputs_;
  Names outputs_{"output"};
  Names ignored_attrs_;
  NamesOf inputs_of_;
  NamesOf outputs_of_;
  std::vector<ParamParser> parsers_;
  std::map<std::type_index, std::any> attrs_;
};

/// The attribute of a node's operator. Null for a variable, or if the operator lacks it.
template <class Attr>
const typename Attr::Type* AttrOf(const Node& node) {
  return node.op == nullptr ? nullptr : node.op->attr<Attr>();
}

/// Whether a node's operator has an attribute that is a flag, and set.
template <class Attr>
bool HasFlag(const Node& node) {
  const bool* flag = AttrOf<Attr>(node);
  return flag != nullptr && *flag;
}

}  // namespace requant

#define REQUANT_CONCAT_EXPANDED(a, b) a##b
#define REQUANT_CONCAT(a, b) REQUANT_CONCAT_EXPANDED(a, b)

/// Starts a chain of calls that describes an operator, at namespace scope.
#define REQUANT_REGISTER_OP(name)                                                            \
  [[maybe_unused]] static const ::requant::Op& REQUANT_CONCAT(registered_op_, __COUNTER__) = \
      ::requant::Op::Register(#name)

/// Adds attributes to an operator that another file registers.
#define REQUANT_EXTEND_OP(name)                                                            \
  [[maybe_unused]] static const ::requant::Op& REQUANT_CONCAT(extended_op_, __COUNTER__) = \
      ::requant::Op::Extend(#name)
