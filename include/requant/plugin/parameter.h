#pragma once

// Operator parameters are dmlc::Parameter structs. This header teaches dmlc the field types that
// MXNet's files use. Like all of plugin/, it is tied to one version of requant.

#include <dmlc/parameter.h>

#include <optional>
#include <string>
#include <vector>

#include "requant/plugin/op.h"

namespace requant {

/// A tuple whose elements may be None, as in a slice.
using OptionalInts = std::vector<std::optional<int64_t>>;

/// Each reads every spelling that MXNet has written, and returns false for anything else. Floats
/// are read exactly, which dmlc's own reader does not promise.
bool ParseField(const std::string& text, Shape& value);
bool ParseField(const std::string& text, OptionalInts& value);
bool ParseField(const std::string& text, std::vector<float>& value);
bool ParseField(const std::string& text, std::optional<Shape>& value);
bool ParseField(const std::string& text, std::optional<int>& value);
bool ParseField(const std::string& text, std::optional<float>& value);
bool ParseField(const std::string& text, std::optional<bool>& value);

std::string FieldText(const Shape& value);
std::string FieldText(const OptionalInts& value);
std::string FieldText(const std::vector<float>& value);
std::string FieldText(int value);
std::string FieldText(float value);
std::string FieldText(bool value);
template <class T>
std::string FieldText(const std::optional<T>& value) {
  return value ? FieldText(*value) : "None";
}

namespace detail {

/// dmlc's own base class needs stream operators, which these types lack.
template <class T>
class TextField : public dmlc::parameter::FieldAccessEntry {
 public:
  explicit TextField(const char* type) { type_ = type; }

  void Init(const std::string& key, void* head, T& field) {
    key_ = key;
    offset_ = reinterpret_cast<char*>(&field) - static_cast<char*>(head);
  }
  TextField& set_default(const T& value) {
    default_ = value;
    has_default_ = true;
    return *this;
  }
  TextField& describe(const std::string& description) {
    description_ = description;
    return *this;
  }

  void Set(void* head, const std::string& text) const override {
    if (!ParseField(text, Field(head))) {
      throw dmlc::ParamError(key_ + " is '" + text + "', but must be of type " + type_);
    }
  }
  void SetDefault(void* head) const override {
    if (!has_default_) throw dmlc::ParamError("the attribute " + key_ + " is missing");
    Field(head) = default_;
  }
  std::string GetStringValue(void* head) const override { return FieldText(Field(head)); }
  dmlc::ParamFieldInfo GetFieldInfo() const override {
    const std::string use = has_default_ ? "optional, default=" + FieldText(default_) : "required";
    return {key_, type_, type_ + ", " + use, description_};
  }

 private:
  void PrintDefaultValueString(std::ostream& out) const override { out << FieldText(default_); }
  T& Field(void* head) const { return *reinterpret_cast<T*>(GetRawPtr(head)); }

  T default_{};
};

std::vector<OperatorAttribute> ToAttributes(const std::vector<dmlc::ParamFieldInfo>& fields);

}  // namespace detail

template <class Param>
ParamParser ParserOf() {
  const auto parse = [](Attrs& attrs) -> std::any {
    Param param{};
    const auto unknown = param.InitAllowUnknown(attrs);
    attrs = Attrs(unknown.begin(), unknown.end());
    return param;
  };
  return {parse, [] { return detail::ToAttributes(Param::__FIELDS__()); }};
}

}  // namespace requant

#define REQUANT_DECLARE_FIELD_TYPE(Type, description)                                 \
  template <>                                                                         \
  class dmlc::parameter::FieldEntry<Type> : public requant::detail::TextField<Type> { \
   public:                                                                            \
    FieldEntry() : TextField(description) {}                                          \
  }

REQUANT_DECLARE_FIELD_TYPE(requant::Shape, "tuple of int");
REQUANT_DECLARE_FIELD_TYPE(requant::OptionalInts, "tuple of int or None");
REQUANT_DECLARE_FIELD_TYPE(std::vector<float>, "tuple of float");
REQUANT_DECLARE_FIELD_TYPE(std::optional<requant::Shape>, "tuple of int, or None");
REQUANT_DECLARE_FIELD_TYPE(std::optional<int>, "int or None");
REQUANT_DECLARE_FIELD_TYPE(std::optional<float>, "float or None");
REQUANT_DECLARE_FIELD_TYPE(std::optional<bool>, "boolean or None");

/// DMLC_REGISTER_PARAMETER without its unused variable. Once for each struct, in a source file.
#define REQUANT_REGISTER_PARAMETER(Param)                                     \
  ::dmlc::parameter::ParamManager* Param::__MANAGER__() {                     \
    static ::dmlc::parameter::ParamManagerSingleton<Param> singleton(#Param); \
    return &singleton.manager;                                                \
  }                                                                           \
  static_assert(true)
