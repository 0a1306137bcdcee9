// Finds the slices of a tensor that differ.

#include <cmath>
#include <cstring>
#include <numeric>

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct UniqueParam : dmlc::Parameter<UniqueParam> {
  bool sorted;

  DMLC_DECLARE_PARAMETER(UniqueParam) {
    DMLC_DECLARE_FIELD(sorted).set_default(true).describe(
        "In ascending order, and not in that of their first places.");
  }
};
REQUANT_REGISTER_PARAMETER(UniqueParam);

/// Whole numbers that compare as the elements do. All NaNs are one, and come last.
std::vector<int64_t> OrderedKeys(const Tensor& data) {
  if (data.dtype() == DType::kUint64) {
    std::vector keys = Tensor::View(data.raw(), DType::kInt64, data.shape()).ToVector<int64_t>();
    for (int64_t& key : keys) key ^= INT64_MIN;
    return keys;
  }
  if (!IsFloating(data.dtype())) return data.ToVector<int64_t>();
  std::vector<int64_t> keys;
  keys.reserve(data.size());
  for (const double value : data.ToVector<double>()) {
    const double magnitude = std::abs(value);
    int64_t bits = 0;
    std::memcpy(&bits, &magnitude, sizeof(bits));
    keys.push_back(std::isnan(value) ? INT64_MAX : (value < 0 ? -bits : bits));
  }
  return keys;
}

void FindUnique(const OpCall& call) {
  const Shape& shape = call.in[0].shape();
  const int64_t width = shape.size(1, shape.rank());
  const std::vector<int64_t> keys = OrderedKeys(call.in[0]);
  const auto precedes = [&](int64_t a, int64_t b) {
    return std::lexicographical_compare(keys.begin() + a * width, keys.begin() + (a + 1) * width,
                                        keys.begin() + b * width, keys.begin() + (b + 1) * width);
  };
  std::vector<int64_t> order(shape[0]);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), precedes);

  struct Run {
    int64_t begin;  ///< In `order`.
    int64_t count;
  };
  std::vector<Run> runs;
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i == 0 || precedes(order[i - 1], order[i])) runs.push_back({i, 0});
    ++runs.back().count;
  }
  if (!call.node.param<UniqueParam>().sorted) {
    std::sort(runs.begin(), runs.end(),
              [&](const Run& a, const Run& b) { return order[a.begin] < order[b.begin]; });
  }
  for (const Tensor& out : call.out) Fill(out, 0);
  int64_t& found = *call.out[3].data<int64_t>();
  for (const Run& run : runs) {
    call.out[0].data<int64_t>()[found] = order[run.begin];
    for (int64_t i = 0; i < run.count; ++i)
      call.out[1].data<int64_t>()[order[run.begin + i]] = found;
    call.out[2].data<int64_t>()[found++] = run.count;
  }
}

}  // namespace

REQUANT_REGISTER_OP(_requant_padded_unique)
    .describe(
        "For the distinct slices across the first axis: the first place of each, which of them is "
        "at "
        "each place, how often each occurs, and their count. Lists end in zeros.")
    .outputs({"output", "inverse", "occurrences", "count"})
    .params<UniqueParam>()
    .set_attr<FInferShape>([](const Node&, InputShapes& in) {
      const Shape data = in.symbolic(0, 1);
      const Shape list{data[ResolveAxis(0, data)]};
      return Shapes{list, list, list, {1}};
    })
    .set_attr<FInferType>([](const Node&, const DTypes&) { return DTypes(4, DType::kInt64); })
    .family(OfKind(OpKind::kSelection))
    .set_attr<FInputUse>(OnEveryInput(InputUse::kIndices))
    .set_attr<FCompute>(FindUnique);

}  // namespace requant
