// Attention as one step. A session makes it of the products and the softmax that files hold.

#include "operator/attention/heads.h"

namespace requant {
namespace {

using kernel::AttentionProducts;

struct FusedAttentionParam : dmlc::Parameter<FusedAttentionParam> {
  int products;
  Shape positions_first;
  std::optional<float> query_scale;
  std::optional<float> key_scale;
  std::optional<float> scale;
  std::optional<float> divisor;
  std::optional<float> fill;
  bool safe_softmax;
  bool padded_sum;
  bool joins_groups;
  bool use_bias;
  bool use_mask;
  bool use_cache;

  DMLC_DECLARE_PARAMETER(FusedAttentionParam) {
    DMLC_DECLARE_FIELD(products)
        .add_enum("float", static_cast<int>(AttentionProducts::kFloat))
        .add_enum("rows", static_cast<int>(AttentionProducts::kRows))
        .add_enum("ordered", static_cast<int>(AttentionProducts::kOrdered))
        .set_default(static_cast<int>(AttentionProducts::kOrdered))
        .describe(
            "As _requant_matmul, as _requant_row_matmul, or in float with the same bits on every "
            "CPU and for any count of queries.");
    DMLC_DECLARE_FIELD(positions_first)
        .set_default({})
        .describe(
            "Which of the queries (0), keys (1), values (2) and result (3) are (batch, positions, "
            "heads, width).");
    DMLC_DECLARE_FIELD(query_scale).set_default({}).describe("Multiplies the queries.");
    DMLC_DECLARE_FIELD(key_scale).set_default({}).describe("Multiplies the keys.");
    DMLC_DECLARE_FIELD(scale).set_default({}).describe("Multiplies the scores.");
    DMLC_DECLARE_FIELD(divisor).set_default({}).describe("Then divides them.");
    DMLC_DECLARE_FIELD(fill).set_default({}).describe(
        "The logit of a hidden key. Default: minus infinity.");
    DMLC_DECLARE_FIELD(safe_softmax)
        .set_default(false)
        .describe("A query that sees no key gives zeros, and not NaN.");
    DMLC_DECLARE_FIELD(padded_sum).set_default(false).describe("As for softmax.");
    DMLC_DECLARE_FIELD(joins_groups)
        .set_default(false)
        .describe("The queries of heads that share their keys are multiplied as one matrix.");
    DMLC_DECLARE_FIELD(use_bias).set_default(false).describe(
        "Takes floats that are added to the scores.");
    DMLC_DECLARE_FIELD(use_mask).set_default(false).describe(
        "Takes booleans that are false where a key is hidden.");
    DMLC_DECLARE_FIELD(use_cache).set_default(false).describe(
        "Takes earlier keys and values with room to spare, each with a tensor that has the shape "
        "in use. The products must be ordered.");
  }

  bool HasPositionsFirst(int tensor) const {
    return std::count(positions_first.begin(), positions_first.end(), tensor) != 0;
  }
  int mask_input() const { return use_bias ? 4 : 3; }
  int cache_input() const { return mask_input() + (use_mask ? 1 : 0); }
};
REQUANT_REGISTER_PARAMETER(FusedAttentionParam);

Names FusedAttentionInputs(const Node& node) {
  const auto& param = node.param<FusedAttentionParam>();
  Names names{"queries", "keys", "values"};
  if (param.use_bias) names.emplace_back("bias");
  if (param.use_mask) names.emplace_back("mask");
  if (param.use_cache)
    names.insert(names.end(), {"stored_keys", "past_keys", "stored_values", "past_values"});
  return names;
}

DTypes FusedAttentionTypes(const Node& node, const DTypes& in) {
  const auto& param = node.param<FusedAttentionParam>();
  for (int input = 0; input < static_cast<int>(in.size()); ++input) {
    const bool is_mask = param.use_mask && input == param.mask_input();
    RequireType(node, in, input, {is_mask ? DType::kBool : DType::kFloat32});
  }
  return {DType::kFloat32};
}

/// How many of the cache's positions are in use.
int64_t PastCount(const FusedAttentionParam& param, InputShapes& in, const Shape& keys,
                  const Shape& values) {
  if (!param.use_cache) return 0;
  if (param.products != static_cast<int>(AttentionProducts::kOrdered))
    Fail("with a cache, the products must be ordered");
  int64_t count = kUnknownExtent;
  for (const int side : {0, 1}) {
    const Shape stored = in.symbolic(param.cache_input() + 2 * side, 4);
    const Shape past = in.symbolic(param.cache_input() + 2 * side + 1, 4);
    const Shape& more = side == 0 ? keys : values;
    if (MustDiffer(past, {more[0], more[1], count, more[3]}) ||
        MustDiffer(stored, {more[0], more[1], kUnknownExtent, more[3]}) ||
        (!IsOpen(stored[2]) && past[2] > stored[2])) {
      Fail(
          "the past {} {} do not fit the new ones, {}. Both pasts must have equally many "
          "positions, "
          "and the new ones' other extents",
          side == 0 ? "keys" : "values", past, more);
    }
    count = past[2];
  }
  return count;
}

Shapes FusedAttentionShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<FusedAttentionParam>();
  const Shape q = ByHeads(in.symbolic(0, 4), param.HasPositionsFirst(0));
  const Shape k = ByHeads(in.symbolic(1, 4), param.HasPositionsFirst(1));
  const Shape v = ByHeads(in.symbolic(2, 4), param.HasPositionsFirst(2));
  const int64_t key_count = AddExtents(PastCount(param, in, k, v), k[2]);
  const int64_t samples = BroadcastShapes(BroadcastShapes({q[0]}, {k[0]}), {v[0]})[0];
  Shape logits{samples, q[1], q[2], key_count};
  for (const int64_t heads : {k[1], v[1]}) {
    if (logits[1] == 1) logits[1] = heads;
  }
  for (int input = 3; input < param.cache_input(); ++input)
    logits = BroadcastShapes(logits, ByHeads(in.symbolic(input)));
  const auto is_shared_evenly = [&](int64_t heads) {
    return IsOpen(heads) || heads == logits[1] || (heads > 0 && !LeavesRemainder(logits[1], heads));
  };
  if (MustDiffer(q[3], k[3]) || MustDiffer(k[2], v[2]) || MustDiffer(logits[3], key_count) ||
      !is_shared_evenly(k[1]) || !is_shared_evenly(v[1])) {
    Fail(
        "queries {}, keys {} and values {} do not fit logits of {}. Each must be (batch, heads, "
        "positions, width), with equally many heads of queries for each head of keys",
        q, k, v, logits);
  }
  logits[3] = v[3];
  return {ByHeads(logits, param.HasPositionsFirst(3))};
}

kernel::Attention AttentionOf(const OpCall& call) {
  const auto& param = call.node.param<FusedAttentionParam>();
  const Shape out = ByHeads(call.out[0].shape(), param.HasPositionsFirst(3));
  const Shape keys = ByHeads(call.in[1].shape(), param.HasPositionsFirst(1));
  const auto rows_of = [&](int input) {
    return RowsByHeads<const float>(call.in[input], out[1],
                                    input < 3 && param.HasPositionsFirst(input));
  };
  kernel::Attention work;
  work.products = static_cast<AttentionProducts>(param.products);
  work.samples = out[0];
  work.heads = out[1];
  work.query_count = out[2];
  work.width = keys[3];
  work.value_width = out[3];
  work.queries = rows_of(0);
  work.keys = rows_of(1);
  work.values = rows_of(2);
  work.out = RowsByHeads<float>(call.out[0], out[1], param.HasPositionsFirst(3));
  if (param.use_bias) work.bias = rows_of(3);
  if (param.use_mask) work.mask = RowsByHeads<const bool>(call.in[param.mask_input()], out[1]);
  if (param.use_cache) {
    work.past_keys = rows_of(param.cache_input());
    work.past_values = rows_of(param.cache_input() + 2);
    work.past_count = call.in.back().shape()[2];
  }
  work.key_count = work.past_count + keys[2];
  work.query_scale = param.query_scale.value_or(1);
  work.key_scale = param.key_scale.value_or(1);
  work.scale = param.scale.value_or(1);
  work.divisor = param.divisor.value_or(1);
  work.fill = param.fill.value_or(-INFINITY);
  work.safe_softmax = param.safe_softmax;
  work.padded_sum = param.padded_sum;
  work.joins_groups = param.joins_groups;
  return work;
}

}  // namespace

REQUANT_REGISTER_OP(_requant_fused_attention)
    .describe(
        "Attention on (batch, heads, positions, width) as one step, which a session makes of the "
        "products and the softmax.")
    .inputs({"queries", "keys", "values"}, FusedAttentionInputs)
    .params<FusedAttentionParam>()
    .set_attr<FInferShape>(FusedAttentionShape)
    .set_attr<FInferType>(FusedAttentionTypes)
    .set_attr<FInputUse>([](const Node& node, int input) {
      const auto& param = node.param<FusedAttentionParam>();
      const int place = input - param.cache_input();
      return place == 1 || place == 3 ? InputUse::kShape : InputUse::kValues;
    })
    .set_attr<FDependsOnCpu>([](const Node& node) {
      return node.param<FusedAttentionParam>().products ==
             static_cast<int>(AttentionProducts::kFloat);
    })
    .set_attr<FResourceRequest>([](const OpCall& call) {
      return kernel::AttentionScratchBytes(AttentionOf(call));
    })
    .set_attr<FCompute>([](const OpCall& call) {
      kernel::Attend(AttentionOf(call), call.scratch);
    });

}  // namespace requant
