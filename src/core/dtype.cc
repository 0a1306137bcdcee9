#include "core/dtype.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace requant {
namespace {

/// A 16-bit float with so many bits of fraction.
template <int kFractionBits>
struct ShortFloat {
  static constexpr int kMaxField = (1 << (15 - kFractionBits)) - 1;
  static constexpr int kBias = kMaxField / 2;
  static constexpr int kOne = 1 << kFractionBits;
  static constexpr int kInfinity = kMaxField * kOne;

  explicit operator double() const {
    const int field = (bits & 0x7FFF) >> kFractionBits;
    const int fraction = bits & (kOne - 1);
    double size = fraction == 0 ? HUGE_VAL : std::nan("");
    if (field < kMaxField) {
      size = std::ldexp(field == 0 ? fraction : fraction + kOne,
                        std::max(field, 1) - kBias - kFractionBits);
    }
    return (bits & 0x8000) != 0 ? -size : size;
  }

  static ShortFloat Nearest(double value) {
    const int sign = std::signbit(value) ? 0x8000 : 0;
    if (std::isnan(value)) return {static_cast<uint16_t>(kInfinity | kOne / 2)};
    if (std::isinf(value)) return {static_cast<uint16_t>(sign | kInfinity)};
    const int exponent = value == 0 ? 1 - kBias : std::max(std::ilogb(value), 1 - kBias);
    // A fraction that rounds up to the next power of two carries into the exponent by itself.
    const double steps = std::nearbyint(std::ldexp(std::abs(value), kFractionBits - exponent));
    const int size = (exponent + kBias - 1) * kOne + static_cast<int>(steps);
    return {static_cast<uint16_t>(sign | std::min(size, kInfinity))};
  }

  uint16_t bits;
};

/// A byte from a file may hold any value, which a C++ bool must not.
struct Flag {
  explicit operator double() const { return bits != 0 ? 1 : 0; }
  static Flag Nearest(double value) { return {static_cast<uint8_t>(value != 0)}; }

  uint8_t bits;
};

/// Holds every value of every type exactly, on x86-64 and on 64-bit Arm.
using Wide = long double;

template <class T>
void Widen(const void* from, Wide* to, int64_t count) {
  const auto* values = static_cast<const T*>(from);
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_arithmetic_v<T>) {
      to[i] = static_cast<Wide>(values[i]);
    } else {
      to[i] = static_cast<double>(values[i]);
    }
  }
}

template <class T>
void Narrow(const Wide* from, void* to, int64_t count) {
  auto* values = static_cast<T*>(to);
  for (int64_t i = 0; i < count; ++i) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      values[i] = std::isnan(from[i])
                      ? T{0}
                      : static_cast<T>(std::clamp<Wide>(from[i], Limits::min(), Limits::max()));
    } else if constexpr (std::is_floating_point_v<T>) {
      values[i] = static_cast<T>(from[i]);
    } else {
      values[i] = T::Nearest(static_cast<double>(from[i]));
    }
  }
}

struct TypeEntry {
  const char* name;
  size_t size;
  void (*widen)(const void*, Wide*, int64_t);
  void (*narrow)(const Wide*, void*, int64_t);
};

template <class T>
constexpr TypeEntry Entry(const char* name) {
  return {name, sizeof(T), Widen<T>, Narrow<T>};
}

// In the order of DType.
constexpr std::array kTypes = {
    Entry<float>("float32"),         Entry<double>("float64"),  Entry<ShortFloat<10>>("float16"),
    Entry<uint8_t>("uint8"),         Entry<int32_t>("int32"),   Entry<int8_t>("int8"),
    Entry<int64_t>("int64"),         Entry<Flag>("bool"),       Entry<int16_t>("int16"),
    Entry<uint16_t>("uint16"),       Entry<uint32_t>("uint32"), Entry<uint64_t>("uint64"),
    Entry<ShortFloat<7>>("bfloat16")};

const TypeEntry& EntryOf(DType dtype) { return kTypes.at(static_cast<size_t>(dtype)); }

}  // namespace

std::string ToString(DType dtype) { return EntryOf(dtype).name; }

size_t SizeOf(DType dtype) { return EntryOf(dtype).size; }

std::optional<DType> DTypeFromFlag(int64_t flag) {
  if (flag < 0 || flag >= static_cast<int64_t>(kTypes.size())) return std::nullopt;
  return static_cast<DType>(flag);
}

std::optional<DType> DTypeFromName(const std::string& name) {
  const auto* found = std::find_if(kTypes.begin(), kTypes.end(),
                                   [&](const TypeEntry& entry) { return name == entry.name; });
  return DTypeFromFlag(found - kTypes.begin());
}

bool IsFloating(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64 || dtype == DType::kFloat16 ||
         dtype == DType::kBfloat16;
}

void ConvertElements(const void* from, DType from_type, void* to, DType to_type, int64_t count) {
  const TypeEntry& source = EntryOf(from_type);
  const TypeEntry& target = EntryOf(to_type);
  if (from_type == to_type) {
    if (from != to) std::memcpy(to, from, count * source.size);
    return;
  }
  constexpr int64_t kChunk = 256;
  std::array<Wide, kChunk> wide;
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t length = std::min(kChunk, count - done);
    source.widen(static_cast<const char*>(from) + done * source.size, wide.data(), length);
    target.narrow(wide.data(), static_cast<char*>(to) + done * target.size, length);
  }
}

}  // namespace requant
