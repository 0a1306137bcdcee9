#include "kernel/elementwise/function.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>

#include "requant/plugin/format.h"

namespace requant::kernel {
namespace {

template <class Number>
Number ReadNumber(const std::string& word, size_t skip) {
  Number number{};
  const char* end = word.data() + word.size();
  const auto [stop, error] = std::from_chars(word.data() + skip, end, number);
  if (error != std::errc() || stop != end) Fail("'{}' in the function is not a number", word);
  return number;
}

}  // namespace

Function Function::Parse(const std::string& text) {
  Function function;
  std::istringstream steps(text);
  for (std::string step; std::getline(steps, step, ';');) {
    std::istringstream words(step);
    std::string name;
    words >> name;
    std::vector<int> values;
    std::vector<float> constants;
    for (std::string word; words >> word;) {
      word[0] == '#' ? values.push_back(ReadNumber<int>(word, 1))
                     : constants.push_back(ReadNumber<float>(word, 0));
    }
    if (values.size() == 1 && constants.size() <= 2) {
      constants.resize(2);
      function.Append(Unary(name, constants[0], constants[1]), values[0]);
    } else if (values.size() == 2 && constants.empty()) {
      function.Append(name, values[0], values[1]);
    } else {
      Fail("the step '{}' must have two values, or one value and up to two constants", step);
    }
  }
  if (function.steps_.empty()) Fail("the function has no steps");
  return function;
}

int Function::Append(const Unary& unary, int value) {
  std::string text = Format("{} #{}", unary.name(), value);
  if (unary.alpha() != 0 || unary.beta() != 0) text += Format(" {}", unary.alpha());
  if (unary.beta() != 0) text += Format(" {}", unary.beta());
  return Append({text, unary, std::nullopt, value, value});
}

int Function::Append(const std::string& binary, int left, int right) {
  return Append(
      {Format("{} #{} #{}", binary, left, right), std::nullopt, Binary(binary), left, right});
}

int Function::Append(Step step) {
  const auto last = static_cast<int>(steps_.size());
  if (last == kMaxSteps) Fail("a function has more than {} steps", kMaxSteps);
  if (std::min(step.left, step.right) < 0 || std::max(step.left, step.right) > last) {
    Fail("the step '{}' reads a value that no step before it makes", step.text);
  }
  steps_.push_back(std::move(step));
  return last + 1;
}

std::string Function::ToString() const {
  std::string text;
  for (const Step& step : steps_) text += (text.empty() ? "" : ";") + step.text;
  return text;
}

void Function::Apply(const float* in, int64_t count, float* out) const {
  constexpr int64_t kChunk = 256;
  std::array<std::array<float, kChunk>, kMaxSteps> made;
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t length = std::min(kChunk, count - done);
    const auto value = [&](int index) { return index == 0 ? in + done : made[index - 1].data(); };
    for (size_t index = 0; index < steps_.size(); ++index) {
      const Step& step = steps_[index];
      float* result = index + 1 == steps_.size() ? out + done : made[index].data();
      if (step.unary) step.unary->Apply(value(step.left), length, result);
      if (step.binary) step.binary->Apply(value(step.left), value(step.right), length, result);
    }
  }
}

}  // namespace requant::kernel
