#pragma once

// Markup as a type of its own, so that no text from a model can become part of it unescaped.

#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "requant/plugin/format.h"

namespace requant {

class Html {
 public:
  Html() = default;

  /// Formats as fmt does. The pattern is markup, and so is an argument that is Html. Any other
  /// string is text.
  template <size_t N, class... Args>
  static Html Of(const char (&pattern)[N], const Args&... args) {
    Html html;
    html.markup_ = Format(pattern, Argument(args)...);
    return html;
  }

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  const std::string& markup() const { return markup_; }

 private:
  static std::string Escaped(std::string_view text);

  template <class T>
  static auto Argument(const T& value) {
    if constexpr (std::is_same_v<T, Html>) {
      return value.markup_;
    } else if constexpr (std::is_arithmetic_v<T>) {
      return value;
    } else {
      return Escaped(value);
    }
  }

  std::string markup_;
};

/// A name from a model. Its direction of writing does not reach the text around it.
Html Name(const std::string& name);

/// A table that scrolls by itself on a narrow screen. `rows` are its tr elements.
Html Table(const std::vector<std::string>& titles, const Html& rows);

/// A whole document, with its style. It forbids scripts and all loading.
Html Document(const std::string& title, const Html& body);

}  // namespace requant
