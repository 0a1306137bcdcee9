#pragma once

// Messages. Like all of plugin/, this header is tied to one version of requant.

#include <fmt/core.h>

#include <string>
#include <type_traits>
#include <vector>

#include "requant/error.h"
#include "requant/tensor.h"

namespace requant {
namespace detail {

template <class T>
decltype(auto) Printable(const T& value) {
  if constexpr (std::is_same_v<T, Shape> || std::is_same_v<T, DType>) {
    return ToString(value);
  } else {
    return (value);
  }
}

template <class... Args>
std::string FormatPrintable(fmt::string_view pattern, const Args&... args) {
  return fmt::vformat(pattern, fmt::make_format_args(args...));
}

}  // namespace detail

/// fmt::format that also prints shapes and types. A float is printed so that it reads back exactly.
template <class... Args>
std::string Format(fmt::string_view pattern, const Args&... args) {
  return detail::FormatPrintable(pattern, detail::Printable(args)...);
}

template <class... Args>
[[noreturn]] void Fail(fmt::string_view pattern, const Args&... args) {
  throw Error(Format(pattern, args...));
}

/// To put a name in front of an error and keep its kind:
///
///     Fail(error.kind(), "{}: {}", path, error.what());
template <class... Args>
[[noreturn]] void Fail(ErrorKind kind, fmt::string_view pattern, const Args&... args) {
  throw Error(kind, Format(pattern, args...));
}

/// Runs `action`, and gives this kind to an error that has none yet.
template <class Action>
decltype(auto) WithErrorKind(ErrorKind kind, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    error.Classify(kind);
    throw;
  }
}

/// What the user calls the option or function that C++ calls `name`. Every error, warning and
/// verdict words its remedy with this, and names no flag:
///
///     Fail(ErrorKind::kInvalidOption, "its rank is unknown. Give the inputs' shapes with {}",
///          OptionName("LoadOptions::shapes"));
///
/// A new name needs a row in src/cli/option_names.cc and in python/src/messages.cc.
std::string OptionName(const std::string& name);

/// As in "'a', 'b' and 3 more".
std::string QuoteList(const std::vector<std::string>& names, size_t most = 8);

}  // namespace requant
