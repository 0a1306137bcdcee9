// MXNet's reductions.

#include <algorithm>

#include "io/onnx/export/translation.h"

namespace requant::onnx {
namespace {

Translator Reduces(const char* op) {
  return [=](Translation& t) -> Values {
    Ints axes = t.Tuple("axis");
    if (t.Flag("exclude") && !axes.empty()) {
      Ints others;
      for (int64_t axis = 0; axis < t.rank(0); ++axis) {
        const auto is_it = [&](int64_t named) { return t.Axis(0, named) == axis; };
        if (std::none_of(axes.begin(), axes.end(), is_it)) others.push_back(axis);
      }
      if (others.empty()) return t.inputs();
      axes = others;
    }
    const bool keeps = t.Flag("keepdims");
    const Value result = t.Reduce(op, t.input(0), axes, keeps);
    // MXNet's tensors keep at least one axis.
    const bool takes_all =
        axes.empty() || (t.known_shape(0) && t.rank(0) == static_cast<int>(axes.size()));
    return {takes_all && !keeps ? t.Reshape(result, {1}) : result};
  };
}

}  // namespace

REQUANT_EXPORT({"sum", Reduces("ReduceSum")}, {"mean", Reduces("ReduceMean")},
               {"max", Reduces("ReduceMax")}, {"min", Reduces("ReduceMin")});

}  // namespace requant::onnx
