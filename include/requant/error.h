#pragma once

#include <stdexcept>
#include <string>

namespace requant {

/// What a program can do about an error.
enum class ErrorKind {
  kOther,
  kFileAccess,     ///< A file is missing, or cannot be read or written.
  kInvalidFile,    ///< A file is damaged, or does not hold what it should.
  kUnsupported,    ///< A valid model needs an operator, a format or a size that is not supported.
  kInvalidInput,   ///< Data does not fit the model.
  kInvalidOption,  ///< An option is wrong, or is needed and was not given.
};

/// What every call throws for a bad model, file or argument. The message names the file or node,
/// the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const noexcept { return kind_; }
  /// Changes only kOther: the code that is nearest to a cause knows it best.
  void Classify(ErrorKind kind) noexcept {
    if (kind_ == ErrorKind::kOther) kind_ = kind;
  }

 private:
  ErrorKind kind_ = ErrorKind::kOther;
};

}  // namespace requant
