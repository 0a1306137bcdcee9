// Finds
//
//   product(queries [* number], transposed keys [* number])
//     [* number] [/ number] [+ bias] [hidden by masks] -> softmax [-> 0 for NaN]
//     -> product with the values
//
// where keys and values may be repeated for a group of heads, or the group's queries joined.

#include <cmath>

#include "graph_pass/fuse/transformer_patterns.h"

namespace requant {
namespace {

class AttentionMatch {
 public:
  using Found = Matcher::Found;

  explicit AttentionMatch(const ShapeMatcher& match) : match_(match) {}

  /// `last` may be the transpose that puts the result's positions first.
  bool EndsAt(Edge last) {
    const Found by_heads = match_.Transposed(last, kOtherHeadOrder);
    if (by_heads) positions_first_.push_back(3);
    const std::optional<Product> weighing = ProductAt(by_heads.value_or(last));
    if (!weighing) return false;
    const std::optional<Product> scoring = ProductAt(TakeEdits(TakeSoftmax(weighing->left)));
    if (!scoring || scoring->joins_groups != weighing->joins_groups ||
        match_.graph.nodes[scoring->node].op != match_.graph.nodes[weighing->node].op)
      return false;
    product_ = weighing->node;
    query_heads_ = match_.HeadsShape(scoring->left).value()[1];
    attrs_["joins_groups"] = FieldText(weighing->joins_groups);
    AddOperand(TakeNumber(scoring->left, "mul", "query_scale"));
    if (!TakeKeys(scoring->right)) return false;
    AddOperand(Unrepeated(weighing->right));
    return std::all_of(inputs_.begin(), inputs_.end(),
                       [&](Edge input) { return match_.HeadsShape(input).has_value(); });
  }

  int product() const { return product_; }

  Edge Emit(Rewriter& rewriter, bool is_cached) {
    const Node& product = match_.graph.nodes[product_];
    attrs_["products"] = IsQuantized(product) ? "rows" : is_cached ? "ordered" : "float";
    attrs_["positions_first"] = FieldText(positions_first_);
    std::vector<Edge> inputs = rewriter.Map(inputs_);
    if (bias_) {
      attrs_["use_bias"] = "True";
      inputs.push_back(rewriter.Map(*bias_));
    }
    Found seen;
    for (const auto& [condition, hides] : masks_) {
      Edge mask = rewriter.Map(condition);
      if (hides) mask = rewriter.Call("_npi_logical_not", product.name + "_seen", {mask});
      seen = seen ? rewriter.Call("_npi_logical_and", product.name + "_seen", {*seen, mask}) : mask;
    }
    if (seen) {
      attrs_["use_mask"] = "True";
      if (fill_ != -INFINITY) attrs_["fill"] = FieldText(fill_);
      inputs.push_back(*seen);
    }
    return rewriter.Call("_requant_fused_attention", product.name, inputs, attrs_);
  }

 private:
  struct Product {
    int node;
    Edge left;
    Edge right;
    bool joins_groups;
  };
  struct Mask {
    Edge condition;
    bool hides;  ///< Where it is true.
  };

  std::optional<Product> ProductAt(Found tensor) const {
    const Found joined = match_.Input(tensor, "_requant_dynamic_reshape");
    if (joined) return GroupedProductAt(*tensor, *joined);
    if (!tensor) return std::nullopt;
    const Node& node = match_.graph.producer(*tensor);
    if (!node.Is("_requant_matmul") && !node.Is("_requant_row_matmul")) return std::nullopt;
    if (!match_.HeadsShape(node.inputs[0]) || !match_.HeadsShape(node.inputs[1]))
      return std::nullopt;
    return Product{tensor->node, node.inputs[0], node.inputs[1], false};
  }

  /// The rows of all heads that share a matrix are reshaped to one, and the result back.
  std::optional<Product> GroupedProductAt(Edge result, Edge joined) const {
    if (match_.graph.producer(joined).Is("_requant_dynamic_reshape")) return std::nullopt;
    const std::optional<Product> product = ProductAt(joined);
    if (!product) return std::nullopt;
    const Found left = match_.Input(product->left, "_requant_dynamic_reshape");
    const std::optional<Shape> a = match_.HeadsShape(left);
    const Shape b = match_.HeadsShape(product->right).value();
    const auto target = [&](Edge reshaped) {
      return match_.List(match_.Input(reshaped, "_requant_dynamic_reshape", 1));
    };
    if (!left || !a || target(product->left) != Shape{b[0], b[1], -1, (*a)[3]} ||
        target(result) != Shape{(*a)[0], (*a)[1], (*a)[2], -1})
      return std::nullopt;
    return Product{product->node, *left, product->right, true};
  }

  /// Whether only so many nodes read the elements. Otherwise they are computed anyway.
  bool HasDataReaders(Edge tensor, int count) const {
    const std::vector<int>& all = match_.readers.of(tensor);
    return !match_.readers.IsOutput(tensor) &&
           count == std::count_if(all.begin(), all.end(), [&](int id) {
             return KindOf(match_.graph.nodes[id]) != OpKind::kShape;
           });
  }

  /// Gives the logits.
  Found TakeSoftmax(Edge shares) {
    if (!HasDataReaders(shares, 1)) return std::nullopt;
    if (const Found raw = match_.Input(match_.Input(shares, "_npi_where"), "_npi_isnan")) {
      if (match_.Number(match_.Input(shares, "_npi_where", 1)) != 0.0F ||
          match_.Input(shares, "_npi_where", 2) != raw || !HasDataReaders(*raw, 2))
        return std::nullopt;
      attrs_["safe_softmax"] = "True";
      shares = *raw;
    }
    const Node& softmax = match_.graph.producer(shares);
    if (!softmax.Is("softmax") || softmax.inputs.size() != 1) return std::nullopt;
    const int axis =
        match_.Attribute<int>(shares, "axis").value_or(softmax.attrs.count("axis") != 0 ? 0 : -1);
    if ((axis != -1 && axis != 3) ||
        match_.Attribute<float>(shares, "temperature").value_or(1) != 1)
      return std::nullopt;
    // Any other spelling of the flag is left to the softmax itself.
    const std::optional<bool> is_padded = match_.Attribute<bool>(shares, "padded_sum");
    if (!is_padded && softmax.attrs.count("padded_sum") != 0) return std::nullopt;
    attrs_["padded_sum"] = FieldText(is_padded.value_or(false));
    return softmax.inputs[0];
  }

  bool BroadcastsToLogits(Edge tensor, DType dtype) const {
    const TensorFacts& known = match_.facts[tensor];
    return known.dtype == dtype && known.shape && known.shape->rank() <= 4;
  }

  /// Gives the operand that a `where` keeps, if it puts one number in the other places.
  Found TakeMask(Found tensor) {
    const Found condition = match_.Input(tensor, "_npi_where");
    if (!condition || !BroadcastsToLogits(*condition, DType::kBool)) return std::nullopt;
    for (const int side : {2, 1}) {
      const std::optional<float> fill = match_.Number(match_.Input(tensor, "_npi_where", side));
      if (!fill || !(*fill < 0) || (!masks_.empty() && *fill != fill_)) continue;
      fill_ = *fill;
      masks_.push_back({*condition, side == 1});
      return match_.Input(tensor, "_npi_where", 3 - side);
    }
    return std::nullopt;
  }

  /// Gives the scores.
  Found TakeEdits(Found logits) {
    while (const Found kept = TakeMask(logits)) logits = kept;
    if (const Found bias = match_.Input(logits, "broadcast_add", 1)) {
      if (!BroadcastsToLogits(*bias, DType::kFloat32)) return std::nullopt;
      logits = match_.Input(logits, "broadcast_add");
      // To add 0 or minus infinity is to mask.
      const bool masks = masks_.empty() &&
                         match_.Number(match_.Input(bias, "_npi_where", 1)) == 0.0F &&
                         match_.Number(match_.Input(bias, "_npi_where", 2)) == -INFINITY;
      if (!masks || !TakeMask(bias)) bias_ = bias;
    }
    if (!logits) return std::nullopt;
    return TakeNumber(TakeNumber(*logits, "div", "divisor"), "mul", "scale");
  }

  Edge TakeNumber(Edge tensor, const char* function, const char* attribute) {
    float number = 1;
    const Found operand = match_.WithNumber(tensor, function, number);
    if (!operand || !std::isfinite(number) || !match_.HeadsShape(operand)) return tensor;
    attrs_[attribute] = FieldText(number);
    return *operand;
  }

  bool TakeKeys(Edge right) {
    right = TakeNumber(right, "mul", "key_scale");
    if (const Found keys = match_.Transposed(right, {0, 2, 3, 1})) {
      positions_first_.push_back(1);
      inputs_.push_back(*keys);
      return true;
    }
    const Found keys = match_.Transposed(right, {0, 1, 3, 2});
    if (keys) AddOperand(Unrepeated(*keys));
    return keys.has_value();
  }

  void AddOperand(Edge tensor) {
    const Found source = match_.Transposed(tensor, kOtherHeadOrder);
    if (source) positions_first_.push_back(static_cast<int64_t>(inputs_.size()));
    inputs_.push_back(source.value_or(tensor));
  }

  /// What has each of its heads repeated here, by a new axis that is expanded and merged.
  Edge Unrepeated(Edge tensor) const {
    Found expanded = match_.Input(tensor, "_requant_dynamic_reshape");
    if (!expanded) expanded = match_.Input(tensor, "Reshape");
    const Found lifted = match_.Input(expanded, "_requant_expand");
    const Found source = match_.Input(lifted, "expand_dims");
    const std::optional<Shape> few = match_.HeadsShape(source);
    if (!source || !few || match_.Attribute<int>(lifted.value(), "axis") != 2) return tensor;
    const std::optional<Shape>& copies = match_.facts[expanded.value()].shape;
    if (!copies || copies->rank() != 5 || IsOpen((*few)[1]) || (*copies)[2] < 1) return tensor;
    // With this many elements, no other axis can have grown.
    Shape many = *few;
    many[1] = MultiplyExtents(many[1], (*copies)[2]);
    // The step takes the count of heads from the queries, so theirs must not broadcast.
    return many[1] == query_heads_ && match_.HeadsShape(tensor) == many ? *source : tensor;
  }

  const ShapeMatcher& match_;
  int product_ = 0;
  int64_t query_heads_ = 0;
  Attrs attrs_;
  Shape positions_first_;
  std::vector<Edge> inputs_;
  Found bias_;
  std::vector<Mask> masks_;
  float fill_ = -INFINITY;
};

}  // namespace

std::optional<Edge> JoinAttention(const ShapeMatcher& match, const std::vector<bool>& is_cached,
                                  bool all, Rewriter& rewriter, int id) {
  AttentionMatch attention(match);
  if (!attention.EndsAt({id, 0}) || !(all || is_cached[attention.product()])) return std::nullopt;
  return attention.Emit(rewriter, is_cached[attention.product()]);
}

}  // namespace requant
