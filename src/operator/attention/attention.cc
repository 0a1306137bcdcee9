// Scaled dot-product attention, to which every attention operator of an ONNX file is translated.
// Tensors are (batch, heads, positions, width).

#include <cmath>

#include "operator/tensor/moves.h"

namespace requant {
namespace {

struct AttentionParam : dmlc::Parameter<AttentionParam> {
  enum Result { kValues, kJoined, kScores, kCapped, kLogits, kShares };
  std::optional<float> scale;
  std::optional<float> softcap;
  int left_window;
  int right_window;
  bool safe_softmax;
  int result;
  bool use_bias;
  bool use_mask;
  bool use_past;
  bool use_start;
  bool use_sinks;

  DMLC_DECLARE_PARAMETER(AttentionParam) {
    DMLC_DECLARE_FIELD(scale).set_default({}).describe(
        "Of the scores. Default: one over the root of the width.");
    DMLC_DECLARE_FIELD(softcap).set_default({}).describe(
        "The scores become softcap * tanh(scores / softcap).");
    DMLC_DECLARE_FIELD(left_window)
        .set_default(-1)
        .set_lower_bound(-1)
        .describe("How many keys before its own position a query sees. -1 is all.");
    DMLC_DECLARE_FIELD(right_window)
        .set_default(-1)
        .set_lower_bound(-1)
        .describe("How many after it. With 0, the attention is causal.");
    DMLC_DECLARE_FIELD(safe_softmax)
        .set_default(false)
        .describe("A query that sees no key gives zeros, and not NaN.");
    DMLC_DECLARE_FIELD(result)
        .add_enum("values", kValues)
        .add_enum("joined", kJoined)
        .add_enum("scores", kScores)
        .add_enum("capped", kCapped)
        .add_enum("logits", kLogits)
        .add_enum("shares", kShares)
        .set_default(kValues)
        .describe(
            "The weighted values, by heads or joined as (batch, positions, heads * width). Or "
            "their weights: as scaled, as capped, as masked, or after the softmax.");
    DMLC_DECLARE_FIELD(use_bias).set_default(false).describe(
        "Takes floats that are added to the scores.");
    DMLC_DECLARE_FIELD(use_mask).set_default(false).describe(
        "Takes booleans that are false where a key is hidden.");
    DMLC_DECLARE_FIELD(use_past).set_default(false).describe(
        "Takes the earlier keys, whose count is the position of the first query.");
    DMLC_DECLARE_FIELD(use_start).set_default(false).describe(
        "Takes that position as int64, for each sample.");
    DMLC_DECLARE_FIELD(use_sinks).set_default(false).describe(
        "Takes a logit for each head, which joins the softmax and has no value.");
  }
};
REQUANT_REGISTER_PARAMETER(AttentionParam);

Names AttentionInputs(const Node& node) {
  const auto& param = node.param<AttentionParam>();
  Names names{"queries", "keys", "values"};
  if (param.use_bias) names.emplace_back("bias");
  if (param.use_mask) names.emplace_back("mask");
  if (param.use_past) names.emplace_back("past");
  if (param.use_start) names.emplace_back("start");
  if (param.use_sinks) names.emplace_back("sinks");
  return names;
}

DTypes AttentionTypes(const Node& node, const DTypes& in) {
  const Names names = AttentionInputs(node);
  for (int input = 0; input < static_cast<int>(in.size()); ++input) {
    const DType dtype = names[input] == "mask"    ? DType::kBool
                        : names[input] == "start" ? DType::kInt64
                                                  : DType::kFloat32;
    RequireType(node, in, input, {dtype});
  }
  return {DType::kFloat32};
}

Shapes AttentionShape(const Node& node, InputShapes& in) {
  const Shape q = in.symbolic(0, 4);
  const Shape k = in.symbolic(1, 4);
  const Shape v = in.symbolic(2, 4);
  if (q.rank() != 4 || k.rank() != 4 || v.rank() != 4 || MustDiffer(q[0], k[0]) ||
      MustDiffer(q[3], k[3]) || MustDiffer(Part(k, 0, 3), Part(v, 0, 3)) || k[1] == 0 ||
      (!IsOpen(k[1]) && LeavesRemainder(q[1], k[1]))) {
    Fail(
        "queries {}, keys {} and values {} do not fit. Each must be (batch, heads, positions, "
        "width), with equally many heads of queries for each head of keys",
        q, k, v);
  }
  const int result = node.param<AttentionParam>().result;
  if (result == AttentionParam::kJoined) return {{q[0], q[2], MultiplyExtents(q[1], v[3])}};
  return {{q[0], q[1], q[2], result == AttentionParam::kValues ? v[3] : k[2]}};
}

/// Products and a softmax, in which the passes find the masks as in any exported model. Stored
/// statistics and ranges go by the names and the order of these nodes.
class AttentionSpelling {
 public:
  AttentionSpelling(GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs)
      : graph_(graph), node_(node), param_(node.param<AttentionParam>()) {
    const Names names = AttentionInputs(node);
    for (size_t input = 0; input < names.size(); ++input) in_[names[input]] = inputs[input];
  }

  /// The last node, which is yet to be added.
  Node Result() {
    const Edge queries = in_.at("queries");
    const Edge scaled = Add(param_.scale ? WithScalar("_mul_scalar", queries, *param_.scale)
                                         : Call("_contrib_div_sqrt_dim", {queries}));
    Node last = Product(scaled, Add(Transpose(in_.at("keys"), "(0, 1, 3, 2)")));
    if (param_.result == AttentionParam::kScores) return last;
    if (param_.softcap) {
      const Edge bent =
          Add(Call("tanh", {Add(WithScalar("_div_scalar", Add(last), *param_.softcap))}));
      last = WithScalar("_mul_scalar", bent, *param_.softcap);
    }
    if (param_.result == AttentionParam::kCapped) return last;
    last = Logits(last);
    if (param_.result == AttentionParam::kLogits) return last;
    last = Shares(Add(last));
    if (param_.result == AttentionParam::kShares) return last;
    last = Product(Add(last), in_.at("values"));
    if (param_.result == AttentionParam::kValues) return last;
    return Call("Reshape", {Add(Transpose(Add(last), "(0, 2, 1, 3)"))}, {{"shape", "(0, 0, -1)"}});
  }

 private:
  Node Call(const std::string& op, std::vector<Edge> inputs, Attrs attrs = {}) const {
    return Node::Call(op, node_.name + "_" + op.substr(op.find_first_not_of('_')), std::move(attrs),
                      std::move(inputs));
  }
  Edge Add(const Node& node) { return graph_.Add(node); }
  template <class T>
  Edge Constant(T value, const Shape& shape = {}) {
    return graph_.Parameter(node_.name + "_constant", Tensor(shape, std::vector{value}));
  }
  Node WithScalar(const char* op, Edge data, float scalar) const {
    return Call(op, {data}, {{"scalar", Format("{}", scalar)}});
  }
  Node Transpose(Edge data, const char* axes) const {
    return Call("transpose", {data}, {{"axes", axes}});
  }
  Edge Reshape(Edge data, const char* shape) {
    return Add(Call("Reshape", {data}, {{"shape", shape}}));
  }
  Node ReshapeTo(Edge data, const std::vector<Edge>& lists) {
    const Edge shape =
        Add(Call("Concat", lists, {{"num_args", Format("{}", lists.size())}, {"dim", "0"}}));
    return Call("_requant_dynamic_reshape", {data, shape}, {{"allowzero", "False"}});
  }
  /// Of the axes [first, last), as a list.
  Edge Extents(Edge data, int first, int last) {
    return Add(Call("slice", {Add(Call("shape_array", {data}))},
                    {{"begin", Format("({},)", first)}, {"end", Format("({},)", last)}}));
  }
  Edge Positions(Edge data) {
    const Edge count = Add(Call("_np_squeeze", {Extents(data, 2, 3)}));
    return Add(Call("_requant_range", {Constant(int64_t{0}), count, Constant(int64_t{1})}));
  }

  /// Several heads of `left` may share each of `right`.
  Node Product(Edge left, Edge right) {
    const Edge rest = Constant(int64_t{-1}, {1});
    const Edge grouped = Add(ReshapeTo(left, {Extents(right, 0, 2), rest, Extents(left, 3, 4)}));
    const Edge rows = Extents(left, 0, 3);
    return ReshapeTo(Add(Call("_requant_matmul", {grouped, right})), {rows, rest});
  }

  Edge InWindow() {
    Edge own = Add(Call("expand_dims", {Positions(in_.at("queries"))}, {{"axis", "1"}}));
    const auto shifted = [&](Edge by) { return Add(Call("broadcast_add", {own, by})); };
    if (param_.use_past) own = shifted(Extents(in_.at("past"), 2, 3));
    if (param_.use_start) own = shifted(Reshape(in_.at("start"), "(-1, 1, 1, 1)"));
    const Edge keys = Positions(in_.at("keys"));
    const auto bound = [&](const char* comparison, int64_t reach) {
      return Add(Call(comparison, {keys, reach == 0 ? own : shifted(Constant(reach))}));
    };
    if (param_.left_window < 0) return bound("_npi_less_equal", param_.right_window);
    const Edge from = bound("_npi_greater_equal", -param_.left_window);
    if (param_.right_window < 0) return from;
    return Add(Call("_npi_logical_and", {from, bound("_npi_less_equal", param_.right_window)}));
  }

  Node Logits(Node last) {
    if (param_.use_bias) last = Call("broadcast_add", {Add(last), in_.at("bias")});
    if (param_.use_mask)
      last = Call("_npi_where", {in_.at("mask"), Add(last), Constant(-INFINITY)});
    if (param_.left_window < 0 && param_.right_window < 0) return last;
    const Edge scores = Add(last);
    return Call("_npi_where", {InWindow(), scores, Constant(-INFINITY)});
  }

  Node Shares(Edge logits) {
    Node last = Call("softmax", {logits});
    if (param_.use_sinks) {
      // The keys keep sum / (sum + e^sink) of the weight.
      const Edge sum = Add(Call("_requant_reduce", {logits, Constant(int64_t{3}, {1})},
                                {{"function", "log_sum_exp"}, {"keepdims", "True"}}));
      const Edge lead = Add(Call("broadcast_sub", {sum, Reshape(in_.at("sinks"), "(-1, 1, 1)")}));
      last = Call("broadcast_mul", {Add(last), Add(Call("sigmoid", {lead}))});
    }
    if (!param_.safe_softmax) return last;
    const Edge shares = Add(last);
    return Call("_npi_where", {Add(Call("_npi_isnan", {shares})), Constant(0.0F), shares});
  }

  GraphBuilder& graph_;
  const Node& node_;
  const AttentionParam& param_;
  std::map<std::string, Edge> in_;
};

Edge SpellAttention(GraphBuilder& graph, const Node& node, const std::vector<Edge>& inputs) {
  Node last = AttentionSpelling(graph, node, inputs).Result();
  last.name = node.name;
  return graph.Add(std::move(last));
}

}  // namespace

REQUANT_REGISTER_OP(_requant_attention)
    .describe(
        "Scaled dot-product attention on (batch, heads, positions, width). Several heads of "
        "queries may share each head of keys and values.")
    .inputs({"queries", "keys", "values"}, AttentionInputs)
    .params<AttentionParam>()
    .set_attr<FInferShape>(AttentionShape)
    .set_attr<FInferType>(AttentionTypes)
    .family(ShorthandFor(SpellAttention));

}  // namespace requant
