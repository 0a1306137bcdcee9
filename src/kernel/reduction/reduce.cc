#include "kernel/reduction/reduce.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/dtype.h"
#include "core/memory.h"
#include "core/strided.h"
#include "kernel/elementwise/integer_functions.h"
#include "kernel/elementwise/math.h"

namespace requant::kernel {
namespace {

constexpr int64_t kMostLines = 128;

double Product(double a, double b) { return a * b; }
Integer Product(Integer a, Integer b) { return WrappingProduct(a, b); }
bool IsNan(float value) { return std::isnan(value); }
bool IsNan(double value) { return std::isnan(value); }
bool IsNan(Integer /*value*/) { return false; }

float ExpOf(float x) { return Exp(x); }
double ExpOf(double x) { return std::exp(x); }
float LogOf(float x) { return Log(x); }
double LogOf(double x) { return std::log(x); }

/// Neighbouring lines that are reduced side by side, so that their sums do not wait for each other.
template <class Work>
class Tile {
 public:
  using Sum = std::conditional_t<std::is_floating_point_v<Work>, double, Integer>;
  template <class T>
  using Each = std::array<T, kMostLines>;

  Tile(const Lines& lines, const Work* first, int64_t count, const Tensor& out, int64_t offset)
      : lines_(lines), first_(first), count_(count), out_(out), offset_(offset) {}

  void Reduce(Reduction reduction, int correction) const {
    const auto same = [](auto x) { return x; };
    const auto square = [](Sum x) { return Product(x, x); };
    switch (reduction) {
      case Reduction::kSum:
        return Write(SumOf(same), same);
      case Reduction::kMean:
        return Write(SumOf(same), [&](Sum sum) { return sum / static_cast<Sum>(lines_.length); });
      case Reduction::kProduct:
        return Write(Fold(Sum{1}, [](Sum all, Sum x, int64_t) { return Product(all, x); }), same);
      case Reduction::kMax:
      case Reduction::kMin:
        return Write(reduction == Reduction::kMax ? Extremes<true>() : Extremes<false>(), same);
      case Reduction::kAny:
      case Reduction::kAll:
        return Write(SumOf([](Sum x) { return x != 0; }), [&](Sum found) {
          return found >= (reduction == Reduction::kAny ? 1 : static_cast<Sum>(lines_.length));
        });
      case Reduction::kSumOfSizes:
        return Write(SumOf([](Sum x) { return x < 0 ? -x : x; }), same);
      case Reduction::kSumOfSquares:
        return Write(SumOf(square), same);
      case Reduction::kFirstMaxAt:
      case Reduction::kLastMaxAt:
        return WritePlacesOf(Extremes<true>(), reduction == Reduction::kLastMaxAt);
      case Reduction::kFirstMinAt:
      case Reduction::kLastMinAt:
        return WritePlacesOf(Extremes<false>(), reduction == Reduction::kLastMinAt);
      default:
        if constexpr (std::is_floating_point_v<Work>) ReduceReals(reduction, correction);
    }
  }

 private:
  void ReduceReals(Reduction reduction, int correction) const {
    if (reduction == Reduction::kLogSumExp) {
      Each<Work> shifts = Extremes<true>();
      std::replace_if(
          shifts.begin(), shifts.end(), [](Work shift) { return !std::isfinite(shift); }, Work{0});
      const Each<double> sums = Fold(
          0.0, [&](double sum, Work x, int64_t line) { return sum + ExpOf(x - shifts[line]); });
      for (int64_t line = 0; line < count_; ++line) {
        shifts[line] += LogOf(static_cast<Work>(sums[line]));
      }
      return Store(shifts.data(), count_, out_, offset_);
    }
    Each<double> means{};
    double divisor = 1;
    if (reduction != Reduction::kRootOfSquares) {
      means = SumOf([](double x) { return x; });
      for (double& mean : means) mean /= static_cast<double>(lines_.length);
      divisor = static_cast<double>(lines_.length - correction);
    }
    const auto add_square = [&](double sum, Work x, int64_t line) {
      return sum + (x - means[line]) * (x - means[line]);
    };
    Write(Fold(0.0, add_square), [&](double sum) {
      return reduction == Reduction::kVariance ? sum / divisor : std::sqrt(sum / divisor);
    });
  }

  /// For each line, state = step(state, element, line) over its elements.
  template <class State, class Step>
  Each<State> Fold(State start, const Step& step) const {
    Each<State> states;
    states.fill(start);
    const int64_t count = count_;
    const int64_t length = lines_.length;
    for (int64_t i = 0; i < length; ++i) {
      const Work* row = first_ + i * lines_.inner;
      if (lines_.inner > 1) {
        for (int64_t j = 0; j < count; ++j) states[j] = step(states[j], row[j], j);
      } else {
        for (int64_t j = 0; j < count; ++j) states[j] = step(states[j], row[j * length], j);
      }
    }
    return states;
  }

  template <class Term>
  Each<Sum> SumOf(const Term& term) const {
    return Fold(Sum{0}, [&](Sum sum, Work x, int64_t) { return sum + term(Sum{x}); });
  }

  template <bool kLargest>
  Each<Work> Extremes() const {
    Work far = 0;
    if constexpr (std::is_floating_point_v<Work>) {
      far = INFINITY;
    } else {
      far = Integer{1} << 64;
    }
    return Fold(kLargest ? -far : far, [](Work best, Work x, int64_t) {
      const Work better = kLargest ? std::max(best, x) : std::min(best, x);
      return IsNan(x) ? x : better;
    });
  }

  void WritePlacesOf(const Each<Work>& wanted, bool last) const {
    Each<Integer> places;
    for (int64_t line = 0; line < count_; ++line) {
      const Work* elements = first_ + line * (lines_.inner > 1 ? 1 : lines_.length);
      int64_t place = last ? lines_.length - 1 : 0;
      while (elements[place * lines_.inner] != wanted[line] &&
             !IsNan(elements[place * lines_.inner])) {
        place += last ? -1 : 1;
      }
      places[line] = place;
    }
    Store(places.data(), count_, out_, offset_);
  }

  template <class State, class Finish>
  void Write(const Each<State>& states, const Finish& finish) const {
    Each<Work> results;
    for (int64_t j = 0; j < count_; ++j) results[j] = static_cast<Work>(finish(states[j]));
    Store(results.data(), count_, out_, offset_);
  }

  const Lines& lines_;
  const Work* first_;
  int64_t count_;
  const Tensor& out_;
  int64_t offset_;
};

template <class Work>
void ReduceLines(const Lines& lines, Reduction reduction, int correction, const Tensor& in,
                 std::byte* room, const Tensor& out) {
  const auto* data = static_cast<const Work*>(in.raw());
  if (in.dtype() != DType::kFloat32 && in.dtype() != DType::kFloat64) {
    Load(in, 0, 1, in.size(), reinterpret_cast<Work*>(room));
    data = reinterpret_cast<const Work*>(room);
  }
  // Lines that lie apart may share a set of the cache, which has eight ways.
  const int64_t width = lines.inner > 1 ? kMostLines : 8;
  const int64_t neighbours = lines.inner > 1 ? lines.inner : lines.outer;
  const int64_t tiles = CeilDiv(neighbours, width);
  ParallelFor(out.size() / neighbours * tiles, GrainFor(width * lines.length),
              [&](int64_t begin, int64_t end, int) {
                for (int64_t index = begin; index < end; ++index) {
                  const int64_t start = index % tiles * width;
                  const int64_t line = index / tiles * neighbours + start;
                  const int64_t across = line % lines.inner;
                  Tile<Work>(lines, data + (line - across) * lines.length + across,
                             std::min(width, neighbours - start), out, line)
                      .Reduce(reduction, correction);
                }
              });
}

}  // namespace

Reducer::Reducer(Reduction reduction, const Tensor& in, AxisSet axes, const Tensor& out,
                 int correction)
    : reduction_(reduction), in_(in), out_(out), correction_(correction) {
  if (in.dtype() == DType::kBool && reduction == Reduction::kMax) reduction_ = Reduction::kAny;
  if (in.dtype() == DType::kBool && reduction == Reduction::kMin) reduction_ = Reduction::kAll;
  const Shape& shape = in.shape();
  const Shape strides = in.strides();
  gathered_strides_ = out.strides();
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (!axes[axis]) continue;
    if (lines_.length == 1) lines_.inner = std::max<int64_t>(strides[axis], 1);
    gathered_strides_[axis] = lines_.length;
    lines_.length *= shape[axis];
  }
  if (lines_.length <= 1) lines_.inner = 1;
  bool forms_lines = true;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    int64_t& stride = gathered_strides_[axis];
    const int64_t factor = axes[axis] ? lines_.inner : stride < lines_.inner ? 1 : lines_.length;
    forms_lines = forms_lines && (shape[axis] == 1 || strides[axis] == stride * factor);
    if (!axes[axis]) stride *= lines_.length;
  }
  if (!forms_lines) {
    lines_.inner = 1;
    gathered_bytes_ = Aligned(in.bytes());
  }
  lines_.outer = out.size() / lines_.inner;
  // The extremes of nothing are infinite, which an integer type turns into its limits.
  in_float_ = IsFloating(in.dtype()) || reduction >= Reduction::kRootOfSquares || in.size() == 0 ||
              (IsFloating(out.dtype()) && reduction == Reduction::kMean);
  if (!IsFloating(in.dtype())) converted_bytes_ = in.size() * sizeof(Integer);
}

void Reducer::Run(std::byte* scratch) const {
  if (out_.size() == 0) return;
  Tensor data = in_;
  if (gathered_bytes_ > 0) {
    data = Tensor::View(scratch, in_.dtype(), {in_.size()});
    CopyStrided(in_.shape(), SizeOf(in_.dtype()), {in_.raw(), in_.strides()},
                {scratch, gathered_strides_});
  }
  if (in_.dtype() == DType::kFloat64)
    return ReduceLines<double>(lines_, reduction_, correction_, data, nullptr, out_);
  (in_float_ ? ReduceLines<float> : ReduceLines<Integer>)(lines_, reduction_, correction_, data,
                                                          scratch + gathered_bytes_, out_);
}

}  // namespace requant::kernel
