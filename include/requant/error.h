#pragma once

#include <stdexcept>

namespace requant {

/// What every call throws for a bad model, file or argument. The message names the file or node,
/// the cause and the remedy.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace requant
