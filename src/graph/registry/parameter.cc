#include "requant/plugin/parameter.h"

#include <algorithm>
#include <charconv>
#include <string_view>

#include "requant/plugin/format.h"

namespace requant {
namespace {

std::string_view Trim(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

template <class Number>
bool ParseItem(std::string_view text, Number& value) {
  text = Trim(text);
  if (!text.empty() && text.front() == '+') text.remove_prefix(1);
  // Python 2 wrote long integers as 3L.
  if (std::is_integral_v<Number> && !text.empty() && text.back() == 'L') text.remove_suffix(1);
  const char* end = text.data() + text.size();
  if constexpr (std::is_floating_point_v<Number>) {
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc::result_out_of_range) return error == std::errc() && stop == end;
    // Python prints doubles, which may overflow or underflow a float.
    double wide = 0;
    const auto retry = std::from_chars(text.data(), end, wide);
    value = static_cast<Number>(wide);
    return retry.ec == std::errc() && retry.ptr == end;
  } else {
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    return error == std::errc() && stop == end;
  }
}

bool ParseItem(std::string_view text, bool& value) {
  std::string lower(Trim(text));
  std::transform(lower.begin(), lower.end(), lower.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  value = lower == "true" || lower == "1";
  return value || lower == "false" || lower == "0";
}

bool ParseItem(std::string_view text, Shape& value) { return ParseField(std::string(text), value); }

template <class T>
bool ParseItem(std::string_view text, std::optional<T>& value) {
  value.reset();
  return Trim(text) == "None" || ParseItem(text, value.emplace());
}

template <class Item>
bool ParseTuple(std::string_view text, std::vector<Item>& items) {
  items.clear();
  text = Trim(text);
  if (text == "None") return true;
  if (text.size() >= 2 && ((text.front() == '(' && text.back() == ')') ||
                           (text.front() == '[' && text.back() == ']'))) {
    text = Trim(text.substr(1, text.size() - 2));
  }
  while (!text.empty()) {
    const size_t comma = std::min(text.find(','), text.size());
    if (!ParseItem(text.substr(0, comma), items.emplace_back())) return false;
    text = Trim(text.substr(std::min(comma + 1, text.size())));
  }
  return true;
}

std::string ItemText(int64_t value) { return std::to_string(value); }
std::string ItemText(float value) { return FieldText(value); }
std::string ItemText(std::optional<int64_t> value) { return value ? ItemText(*value) : "None"; }

template <class Items>
std::string TupleText(const Items& items) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + ItemText(item);
  return "(" + text + (items.end() - items.begin() == 1 ? ",)" : ")");
}

}  // namespace

bool ParseField(const std::string& text, Shape& value) {
  std::vector<int64_t> extents;
  if (!ParseTuple(text, extents) || extents.size() > Shape::kMaxRank) return false;
  value = Shape(extents);
  // Within int32, sums and products of a few attributes cannot overflow int64.
  return std::all_of(extents.begin(), extents.end(),
                     [](int64_t extent) { return extent >= INT32_MIN && extent <= INT32_MAX; });
}

bool ParseField(const std::string& text, OptionalInts& value) { return ParseTuple(text, value); }
bool ParseField(const std::string& text, std::vector<float>& value) {
  return ParseTuple(text, value);
}
bool ParseField(const std::string& text, std::optional<Shape>& value) {
  return ParseItem(text, value);
}
bool ParseField(const std::string& text, std::optional<int>& value) {
  return ParseItem(text, value);
}
bool ParseField(const std::string& text, std::optional<float>& value) {
  return ParseItem(text, value);
}
bool ParseField(const std::string& text, std::optional<bool>& value) {
  return ParseItem(text, value);
}

std::string FieldText(const Shape& value) { return TupleText(value); }
std::string FieldText(const OptionalInts& value) { return TupleText(value); }
std::string FieldText(const std::vector<float>& value) { return TupleText(value); }
std::string FieldText(int value) { return std::to_string(value); }
std::string FieldText(float value) { return Format("{}", value); }
std::string FieldText(bool value) { return value ? "True" : "False"; }

std::vector<OperatorAttribute> detail::ToAttributes(
    const std::vector<dmlc::ParamFieldInfo>& fields) {
  std::vector<OperatorAttribute> attributes;
  attributes.reserve(fields.size());
  for (const dmlc::ParamFieldInfo& field : fields) {
    attributes.push_back({field.name, field.type_info_str, field.description});
  }
  return attributes;
}

}  // namespace requant
