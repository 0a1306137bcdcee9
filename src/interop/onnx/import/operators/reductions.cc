// Reductions, running sums, and the choice of the largest elements.

#include "interop/onnx/import/node_import.h"

namespace requant::onnx {
namespace {

/// Whether the axes are all those of a picture or a volume after its channels.
bool AreSpatial(const NodeImport& node, const Ints& axes) {
  if (axes.size() != 2 && axes.size() != 3) return false;
  const int rank = static_cast<int>(axes.size()) + 2;
  std::set<int64_t> places;
  for (const int64_t axis : axes) places.insert(axis < 0 ? axis + rank : axis);
  return places.size() == axes.size() && *places.begin() == 2 && *places.rbegin() == rank - 1 &&
         node.rank(node.input(0)) == rank;
}

/// `function` is one of _requant_reduce's. `numpy_op` is given if MXNet has it too, by that name.
Edge Reduce(NodeImport& node, const std::string& function, const char* numpy_op) {
  const Edge data = node.input(0);
  const bool keeps = node.flag("keepdims", true);
  const bool empty_means_none = node.flag("noop_with_empty_axes");
  const std::optional<Ints> axes =
      node.has_input(1) ? node.constant_ints(1) : node.attr<Ints>("axes", {});
  const bool is_float = node.dtype(data) == DType::kFloat32;
  if (numpy_op == nullptr || !is_float || !axes || (axes->empty() && empty_means_none)) {
    return node.Emit(
        "_requant_reduce", {data, axes ? node.Vector(*axes) : node.input(1)},
        {{"function", function}, {"keepdims", keeps}, {"noop_with_empty_axes", empty_means_none}});
  }
  if (axes->empty()) return node.Emit(numpy_op, {data}, {{"keepdims", keeps}});
  if (function == "mean" && AreSpatial(node, *axes)) {
    // Pooling has an int8 form.
    const Edge mean = node.Emit("Pooling", {data}, {{"pool_type", "avg"}, {"global_pool", true}});
    return keeps ? mean : node.Emit("Flatten", {mean});
  }
  // The older operator never gives a result without axes.
  return node.Emit(keeps ? function : numpy_op, {data}, {{"axis", *axes}, {"keepdims", keeps}});
}

Translation Reduces(const char* function, const char* numpy_op = nullptr) {
  return [=](NodeImport& node) { node.SetOutput(0, Reduce(node, function, numpy_op)); };
}

Translation FindsPlace(const char* op) {
  return [=](NodeImport& node) {
    AttrTexts attrs{{"axis", node.attr<int64_t>("axis", 0)},
                    {"keepdims", node.flag("keepdims", true)}};
    if (node.flag("select_last_index")) attrs.emplace("select_last_index", true);
    node.Return(op, node.inputs(), attrs);
  };
}

void Hardmax(NodeImport& node) {
  const auto mark = [&](Edge data, int64_t axis) {
    return node.Emit("topk", {data}, {{"axis", axis}, {"ret_typ", "mask"}});
  };
  const Edge data = node.input(0);
  if (node.opset() >= 13) return node.SetOutput(0, mark(data, node.attr<int64_t>("axis", -1)));
  const Edge rows = node.EmitOnnx("Flatten", {data}, {{"axis", node.attr<int64_t>("axis", 1)}});
  node.SetOutput(0, node.EmitOnnx("Reshape", {mark(rows, 1), node.EmitOnnx("Shape", {data})}));
}

void TopK(NodeImport& node) {
  node.Ignore({"sorted"});  // Any order will do where this is 0.
  AttrTexts attrs{{"axis", node.attr<int64_t>("axis", -1)},
                  {"is_ascend", !node.flag("largest", true)},
                  {"dtype", DType::kInt64}};
  const Edge count =
      node.opset() < 10 ? node.Vector({node.RequireAttr<int64_t>("k")}) : node.input(1);
  const std::optional<Tensor> known = node.constant(count);
  const Ints k = known ? known->ToVector<int64_t>() : Ints();
  // To topk, 0 means all.
  if (k.size() != 1 || k[0] < 1) return node.Return("_requant_topk", {node.input(0), count}, attrs);
  attrs.insert({{"k", k[0]}, {"ret_typ", "both"}});
  node.Return("topk", {node.input(0)}, attrs);
}

void Accumulate(NodeImport& node) {
  const bool multiplies = node.op_type() == "CumProd";
  const bool exclusive = node.flag("exclusive");
  const bool reverse = node.flag("reverse");
  const std::optional<Ints> axis = node.constant_ints(1);
  if (axis && axis->size() == 1 && !multiplies && !exclusive && !reverse) {
    return node.Return("_np_cumsum", {node.input(0)}, {{"axis", axis->front()}});
  }
  node.Return("_requant_accumulate", node.inputs(),
              {{"multiplies", multiplies}, {"exclusive", exclusive}, {"reverse", reverse}});
}

const ImportTable kReductionImports{
    {"ReduceSum", Reduces("sum", "_np_sum")},
    {"ReduceMean", Reduces("mean", "_npi_mean")},
    {"ReduceProd", Reduces("prod", "_np_prod")},
    {"ReduceMax", Reduces("max", "_np_max")},
    {"ReduceMin", Reduces("min", "_np_min")},
    {"ReduceL1", Reduces("l1")},
    {"ReduceL2", Reduces("l2")},
    {"ReduceSumSquare", Reduces("sum_square")},
    {"ReduceLogSumExp", Reduces("log_sum_exp")},
    {"ReduceLogSum",
     [](NodeImport& node) { node.Return("log", {Reduce(node, "sum", "_np_sum")}); }},
    {"ArgMax", FindsPlace("_npi_argmax")},
    {"ArgMin", FindsPlace("_npi_argmin")},
    {"Hardmax", Hardmax},
    {"TopK", TopK},
    {"CumSum", Accumulate},
    {"CumProd", Accumulate},
};

}  // namespace
}  // namespace requant::onnx
