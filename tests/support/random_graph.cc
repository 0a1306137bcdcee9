#include "support/random_graph.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "requant/plugin/format.h"
#include "requant/plugin/op.h"
#include "requant/plugin/parameter.h"
#include "support/tensors.h"
#include "support/yardstick.h"

namespace requant::test {
namespace {

using Edges = std::vector<Edge>;

Shape With(Shape shape, int axis, int64_t extent) {
  shape[axis] = extent;
  return shape;
}

/// Multiplies each slice along an axis by its factor.
void Scale(const Tensor& tensor, int axis, const std::vector<float>& factors) {
  const int64_t inner = tensor.shape().size(axis + 1, tensor.shape().rank());
  auto* values = tensor.data<float>();
  for (int64_t i = 0, count = tensor.size(); i < count; ++i) {
    values[i] *= factors[i / inner % factors.size()];
  }
}

/// Grows a graph piece by piece. It computes each node at once, and so knows every shape, and can
/// keep the values near 1. The first axis is always the batch.
class Generator {
 public:
  Generator(unsigned seed, Naming naming) : random_(seed), name_random_(seed), naming_(naming) {}

  RandomGraph Make() && {
    AddInputs();
    hub_ = Layer(tensors_[0]);
    tensors_.push_back(hub_);
    for (int64_t pieces = random_.Int(2, 12); pieces > 0; --pieces) Grow();
    const Model model(Finish());
    return {model, batches_, Options(model.graph()), given_names_};
  }

 private:
  static constexpr int64_t kMostValues = 6000;

  bool OneIn(int64_t count) { return random_.Int(1, count) == 1; }
  template <class T>
  T OneOf(const std::vector<T>& choices) {
    return choices[random_.Int(0, static_cast<int64_t>(choices.size()) - 1)];
  }
  Shape ShapeOf(Edge edge) const { return values_.at(edge).shape(); }
  int RankOf(Edge edge) const { return ShapeOf(edge).rank(); }
  int AxisOf(Edge edge) { return static_cast<int>(random_.Int(1, RankOf(edge) - 1)); }
  /// Counted from either end.
  std::string Spelled(int axis, Edge edge) {
    return FieldText(OneIn(3) ? axis - RankOf(edge) : axis);
  }
  int64_t Width() { return random_.Pick<int64_t>({1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17, 32, 33}); }

  float SizeOfValues(Edge edge) const {
    double energy = 0;
    for (const double value : Values(values_.at(edge))) energy += value * value;
    return std::max(0.01F, static_cast<float>(
                               std::sqrt(energy / static_cast<double>(values_.at(edge).size()))));
  }

  std::string Name() {
    std::string name = Format("n{}", given_names_.size());
    if (naming_ == Naming::kAwkward && name_random_.Flip()) {
      name = name_random_.Pick({"", "", "x", "x", "data", "parameter", "a/b.c:0 é"});
    } else if (naming_ == Naming::kAwkward && !given_names_.empty() && name_random_.Flip()) {
      const auto last = static_cast<int64_t>(given_names_.size()) - 1;
      name = given_names_[name_random_.Int(std::max<int64_t>(last - 5, 0), last)];
      name += name_random_.Pick({"_1", "_output", "_output0", "_weight", "_bias", "_quantize",
                                 "_requantize", "_dequantize", "_scale", "_min", "_sum", "_label"});
    }
    return given_names_.emplace_back(name);
  }

  Edge Constant(const Tensor& value) {
    const Edge edge = builder_.Parameter(Name(), value);
    values_[edge] = value;
    return edge;
  }

  Edge Call(const std::string& op, const Edges& inputs, const Attrs& attrs = {}) {
    const Edge first = builder_.Call(op, Name(), inputs, attrs);
    std::vector<Tensor> in;
    for (const Edge input : inputs) {
      in.push_back(values_.at(input));
      read_.insert(input);
    }
    Edge edge = first;
    for (const Tensor& value : ResultsOf(builder_.producer(first), in)) {
      values_[edge] = value.As(Layout::kRowMajor);
      ++edge.index;
    }
    return first;
  }

  /// For channels: all alike, or some small and some dead.
  std::vector<float> Factors(int64_t count) {
    std::vector<float> factors(count, 1);
    if (random_.Flip()) return factors;
    for (int64_t i = 1; i < count; ++i) factors[i] = random_.Pick({1.0F, 1.0F, 0.3F, 0.03F, 0.0F});
    return factors;
  }

  void AddInput(const std::string& name, const Shape& shape, bool holds_indices = false) {
    const std::vector<float> factors = Factors(shape[1]);
    const float offset = random_.Pick({0.0F, 0.0F, 1.0F, 4.0F});
    for (Batch& batch : batches_) {
      const Tensor values = random_.Normal(shape);
      std::for_each(values.data<float>(), values.data<float>() + values.size(), [&](float& value) {
        value = holds_indices ? static_cast<float>(random_.Int(0, 10)) : value + offset;
      });
      if (!holds_indices) Scale(values, 1, factors);
      batch.feed[name] = values;
    }
    const Shape declared = has_open_batch_ ? With(shape, 0, Shape::kOpen) : shape;
    Edge input = builder_.Add(Node::Input(name, DType::kFloat32, declared));
    values_[input] = batches_[0].feed[name];
    given_names_.push_back(name);
    if (holds_indices) {
      const int64_t width = Width();
      input = Call("Embedding", {input, Constant(random_.Normal({11, width}))},
                   {{"input_dim", "11"}, {"output_dim", std::to_string(width)}});
    }
    tensors_.push_back(input);
  }

  void AddInputs() {
    batches_.resize(random_.Pick({1, 2, 2, 9}));
    Shape shape{random_.Int(1, 3), Width()};
    for (int axes = random_.Pick({0, 1, 2, 2, 2, 2, 3}), axis = 0; axis < axes; ++axis) {
      shape.push_back(random_.Int(1, axes == 3 ? 4 : 9));
    }
    has_open_batch_ = random_.Flip();
    AddInput("data", shape);
    if (OneIn(5)) AddInput("other", shape);
    if (OneIn(8)) AddInput("words", {shape[0], random_.Int(1, 7)}, true);
  }

  // Layers.

  Edge WeightedCall(const std::string& op, Edge x, const Shape& shape, int64_t outputs,
                    Attrs attrs) {
    const auto terms = static_cast<float>(shape.size()) / static_cast<float>(outputs);
    const Tensor weight = random_.Normal(shape, 1 / std::sqrt(terms) / SizeOfValues(x));
    const std::vector<float> factors = Factors(shape[0]);
    Scale(weight, 0, factors);
    Edges inputs{x, Constant(weight)};
    if (OneIn(10)) inputs[1] = Call("negative", {inputs[1]});
    if (!OneIn(3)) {
      const Tensor bias = random_.Normal({outputs}, 0.3F);
      if (random_.Flip()) Scale(bias, 0, factors);
      inputs.push_back(Constant(bias));
    }
    attrs["no_bias"] = FieldText(inputs.size() == 2);
    return layers_.emplace_back(Call(op, inputs, attrs));
  }

  /// Given `outputs`, it keeps the other extents.
  Edge Convolution(Edge x, std::optional<int64_t> outputs) {
    const Shape data = ShapeOf(x);
    const bool transposed = OneIn(5);
    int64_t groups = random_.Pick<int64_t>({1, 1, 1, 2, 3, data[1]});
    if (data[1] % groups != 0 || outputs.value_or(0) % groups != 0) groups = 1;
    const int64_t filters = outputs.value_or(groups == 1 ? Width() : groups * random_.Int(1, 2));
    Shape weight = transposed ? Shape{data[1], filters / groups} : Shape{filters, data[1] / groups};
    Attrs attrs{{"num_filter", std::to_string(filters)}, {"num_group", std::to_string(groups)}};
    const bool is_usual = outputs || random_.Flip();
    const auto usual = random_.Pick<int64_t>({1, 3});
    for (int axis = 2; axis < data.rank(); ++axis) {
      const int64_t kernel = is_usual ? usual : random_.Int(1, 4);
      const int64_t dilate = is_usual ? 1 : random_.Int(1, 2);
      const int64_t span = (kernel - 1) * dilate + 1;
      const bool may_shrink = !is_usual && span <= data[axis] && random_.Flip();
      weight.push_back(kernel);
      attrs["kernel"] += Format("{},", kernel);
      attrs["dilate"] += Format("{},", dilate);
      attrs["stride"] += Format("{},", is_usual ? 1 : random_.Int(1, 2));
      attrs["pad"] += Format("{},", may_shrink ? 0 : (transposed ? span - 1 : span) / 2);
    }
    return WeightedCall(transposed ? "Deconvolution" : "Convolution", x, weight, filters, attrs);
  }

  Edge Dense(Edge x, int64_t outputs, bool flatten) {
    const Shape data = ShapeOf(x);
    return WeightedCall("FullyConnected", x,
                        {outputs, flatten ? data.size(1, data.rank()) : data.back()}, outputs,
                        {{"num_hidden", std::to_string(outputs)}, {"flatten", FieldText(flatten)}});
  }

  Edge Layer(Edge x) {
    if (RankOf(x) > 2 && !OneIn(RankOf(x) == 3 ? 2 : 6)) return Convolution(x, std::nullopt);
    const bool flatten = random_.Flip();
    return Dense(x, Width(), flatten);
  }

  Edge LayerOfSameShape(Edge x) {
    return RankOf(x) > 2 && !OneIn(5) ? Convolution(x, ShapeOf(x)[1])
                                      : Dense(x, ShapeOf(x).back(), false);
  }

  /// An earlier layer's weight on other data, with the same bias, another or none.
  Edge SharingLayer(Edge /*x*/) {
    Node layer = builder_.producer(OneOf(layers_));
    layer.inputs[0] = AnyOfShape(ShapeOf(layer.inputs[0]), layer.inputs[0]);
    if (random_.Flip()) layer.inputs[0] = Activation(layer.inputs[0]);
    if (layer.inputs.size() == 3 && OneIn(3)) {
      layer.inputs[2] = Constant(random_.Normal(ShapeOf(layer.inputs[2])));
    } else if (OneIn(4)) {
      layer.inputs.resize(2);
      layer.attrs["no_bias"] = "True";
    }
    return Call(layer.op->name, layer.inputs, layer.attrs);
  }

  /// As in an autoencoder: the way back is a product with the same weight.
  Edge TiedLayers(Edge x) {
    const Edge hidden = Dense(x, Width(), false);
    const Edge weight = builder_.producer(hidden).inputs[1];
    return Call("dot", {Activation(hidden), weight});
  }

  Edge Recurrence(Edge x) {
    x = AsRank3(x);
    const Shape data = ShapeOf(x);
    const int64_t units = random_.Int(1, 9);
    const Tensor weights = random_.Normal({3 * units * (data[2] + units + 2)},
                                          0.5F / std::sqrt(static_cast<float>(data[2] + units)));
    return Call("RNN", {x, Constant(weights), Constant(random_.Normal({1, data[1], units}, 0.3F))},
                {{"mode", "gru"}, {"state_size", std::to_string(units)}, {"num_layers", "1"}});
  }

  // What lies between layers.

  Edge Scalar(const char* op, Edge x, double scalar) {
    return Call(op, {x}, {{"scalar", Format("{}", scalar)}});
  }

  Edge Activation(Edge x) {
    switch (random_.Int(0, 11)) {
      case 0:
        return Call("Activation", {x},
                    {{"act_type", random_.Pick({"sigmoid", "tanh", "softrelu", "softsign"})}});
      case 1:
        return Call("LeakyReLU", {x}, {{"act_type", random_.Pick({"leaky", "elu", "gelu"})}});
      case 2:
        return Call("LeakyReLU", {x, Constant(random_.Normal({ShapeOf(x)[1]}, 0.4F))},
                    {{"act_type", "prelu"}});
      case 3:
      case 4:
        return Call("clip", {x},
                    {{"a_min", random_.Pick({"0", "0", "-0.7", "0.2"})},
                     {"a_max", random_.Pick({"6", "1"})}});
      case 5: {
        const Edge gate =
            Call("clip", {Scalar("_plus_scalar", x, 3)}, {{"a_min", "0"}, {"a_max", "6"}});
        return Call("elemwise_mul", {x, Scalar("_div_scalar", gate, 6)});
      }
      case 6:
        return Call(random_.Pick({"abs", "negative", "square", "erf"}), {x});
      case 7: {
        const char* op = random_.Pick(
            {"_plus_scalar", "_minus_scalar", "_rminus_scalar", "_mul_scalar", "_div_scalar"});
        return Scalar(op, x, random_.Pick({-2.0, 0.5, 3.0}));
      }
      default:
        return Call("Activation", {x}, {{"act_type", "relu"}});
    }
  }

  Edge BatchNorm(Edge x) {
    const int axis = OneIn(4) ? AxisOf(x) : 1;
    const Shape channels{ShapeOf(x)[axis]};
    const Tensor gamma = random_.Normal(channels);
    Scale(gamma, 0, Factors(channels[0]));
    const Tensor variance(channels, std::vector(channels[0], random_.Real(0.5F, 2)));
    return Call(OneIn(6) ? "_contrib_BatchNormWithReLU" : "BatchNorm",
                {x, Constant(gamma), Constant(random_.Normal(channels, 0.3F)),
                 Constant(random_.Normal(channels, 0.3F)), Constant(variance)},
                {{"fix_gamma", FieldText(OneIn(3))}, {"axis", Spelled(axis, x)}});
  }

  Edge Normalization(Edge x) {
    if (OneIn(3)) {
      const char* op = OneIn(4) ? "log_softmax" : "softmax";
      return Call(op, {x}, {{"axis", Spelled(AxisOf(x), x)}});
    }
    const bool is_spelled_out = random_.Flip();
    const int axis = is_spelled_out ? RankOf(x) - 1 : AxisOf(x);
    const Edge gamma = Constant(random_.Normal({ShapeOf(x)[axis]}));
    const Edge beta = Constant(random_.Normal({ShapeOf(x)[axis]}));
    if (!is_spelled_out) {
      return Call("LayerNorm", {x, gamma, beta}, {{"axis", Spelled(axis, x)}, {"eps", "0.01"}});
    }
    const Attrs last_axis{{"axis", "-1"}, {"keepdims", "True"}};
    const Edge centred = Call("broadcast_sub", {x, Call("mean", {x}, last_axis)});
    const Edge variance = Call("mean", {Call("square", {centred})}, last_axis);
    const Edge normal =
        Call("broadcast_div", {centred, Call("sqrt", {Scalar("_plus_scalar", variance, 0.01)})});
    return Call("broadcast_add", {Call("broadcast_mul", {normal, gamma}), beta});
  }

  Edge GlobalPooling(Edge x) {
    if (RankOf(x) == 2) return Call("mean", {x}, {{"axis", "1"}, {"keepdims", "True"}});
    return Call("Pooling", {x},
                {{"global_pool", "True"}, {"pool_type", random_.Pick({"avg", "max"})}});
  }

  Edge Pooling(Edge x) {
    if (RankOf(x) == 2 || OneIn(4)) return GlobalPooling(x);
    Attrs attrs{{"pool_type", random_.Pick({"avg", "max"})},
                {"count_include_pad", FieldText(random_.Flip())}};
    for (int axis = 2; axis < RankOf(x); ++axis) {
      const int64_t kernel = random_.Int(1, 3);
      attrs["kernel"] += Format("{},", kernel);
      attrs["stride"] += Format("{},", random_.Int(1, 2));
      attrs["pad"] += Format("{},", kernel > ShapeOf(x)[axis] || random_.Flip() ? kernel / 2 : 0);
    }
    return Call("Pooling", {x}, attrs);
  }

  Edge AnyOfShape(const Shape& shape, Edge fallback) {
    Edges alike{fallback};
    std::copy_if(tensors_.begin(), tensors_.end(), std::back_inserter(alike),
                 [&](Edge edge) { return ShapeOf(edge) == shape; });
    return OneOf(alike);
  }

  /// Of the same shape. It may be `x` itself.
  Edge Partner(Edge x) {
    const Edge other = AnyOfShape(ShapeOf(x), x);
    return random_.Flip() ? LayerOfSameShape(other) : other;
  }

  Edge Arithmetic(Edge x) {
    Edges operands{x, x};
    const int64_t kind = random_.Int(0, 5);
    if (kind == 0) {
      const int axis = OneIn(3) ? AxisOf(x) : 1;
      operands[1] =
          Constant(random_.Normal(With(Shape::Filled(RankOf(x), 1), axis, ShapeOf(x)[axis])));
    } else {
      operands[1] = kind == 1 ? Activation(LayerOfSameShape(GlobalPooling(x))) : Partner(x);
    }
    if (random_.Flip()) std::swap(operands[0], operands[1]);
    const std::string function = random_.Pick({"add", "add", "add", "mul", "mul", "sub"});
    return Call((kind > 1 && !OneIn(3) ? "elemwise_" : "broadcast_") + function, operands);
  }

  Edge Concat(Edge x) {
    const int axis = random_.Flip() ? 1 : AxisOf(x);
    Edges parts{x};
    for (int64_t more = random_.Int(0, 2); more > 0; --more) parts.push_back(Partner(x));
    if (OneIn(3)) std::reverse(parts.begin(), parts.end());
    return Call("Concat", parts,
                {{"num_args", std::to_string(parts.size())}, {"dim", Spelled(axis, x)}});
  }

  Edge Split(Edge x) {
    const int axis = random_.Flip() ? 1 : AxisOf(x);
    const int64_t extent = ShapeOf(x)[axis];
    const int parts = extent % 3 == 0 ? 3 : extent % 2 == 0 ? 2 : 1;
    const bool squeezes = extent == parts && RankOf(x) > 2 && random_.Flip();
    const Edge first = Call("SliceChannel", {x},
                            {{"num_outputs", FieldText(parts)},
                             {"axis", Spelled(axis, x)},
                             {"squeeze_axis", FieldText(squeezes)}});
    // Some parts stay unread.
    for (int index = 0; index < parts; ++index) {
      if (random_.Flip()) tensors_.push_back({first.node, index});
    }
    return {first.node, static_cast<int>(random_.Int(0, parts - 1))};
  }

  Edge AsRank3(Edge x) {
    return RankOf(x) == 3 ? x : Call("Reshape", {x}, {{"shape", "(0,0,-1)"}});
  }

  Edge Move(Edge x) {
    const Shape shape = ShapeOf(x);
    const int axis = AxisOf(x);
    switch (random_.Int(0, shape.rank() == 4 ? 8 : 5)) {
      case 0:
        return Call("Flatten", {x});
      case 1:
        return Call("Reshape", {x}, {{"shape", Format("(0,-1,{},1)", shape[axis])}});
      case 2: {
        Shape axes{0};
        for (int next = 2; next < shape.rank(); ++next) axes.push_back(next);
        axes.push_back(1);
        return Call("transpose", {x}, {{"axes", FieldText(axes)}});
      }
      case 3:
        return Call("SwapAxis", {x}, {{"dim1", "1"}, {"dim2", FieldText(axis)}});
      case 4:
        return Call("slice_axis", {x},
                    {{"axis", Spelled(axis, x)},
                     {"begin", std::to_string(random_.Int(0, shape[axis] / 2))},
                     {"end", "None"}});
      case 5:
        return Call(random_.Pick({"Dropout", "_copy", "BlockGrad"}), {x});
      case 6:
        return Call("UpSampling", {x}, {{"scale", "2"}, {"sample_type", "nearest"}});
      case 7:
        return Call("_contrib_BilinearResize2D", {x}, {{"height", "5"}, {"width", "3"}});
      default:
        return Call(
            "Pad", {x},
            {{"mode", random_.Pick({"constant", "edge"})}, {"pad_width", "(0,0,0,0,1,0,2,1)"}});
    }
  }

  Edge Attention(Edge x) {
    x = AsRank3(x);
    if (ShapeOf(x)[1] > 40) return x;
    const Edge scores = Call("batch_dot", {x, Partner(x)}, {{"transpose_b", "True"}});
    const Edge scaled = Scalar("_div_scalar", scores, SizeOfValues(scores));
    return OneIn(3) ? scaled : Call("batch_dot", {Call("softmax", {scaled}), x});
  }

  // The whole.

  void Grow() {
    using Piece = Edge (Generator::*)(Edge);
    using G = Generator;
    const auto last = static_cast<int64_t>(tensors_.size()) - 1;
    Edge x = OneIn(5) ? hub_ : tensors_[OneIn(4) ? random_.Int(0, last) : last];
    const Piece piece =
        OneIn(12) ? random_.Pick({&G::TiedLayers, &G::Recurrence, &G::Attention, &G::Attention})
                  : random_.Pick({&G::Layer, &G::Layer, &G::Layer, &G::Layer, &G::SharingLayer,
                                  &G::Activation, &G::Activation, &G::BatchNorm, &G::Normalization,
                                  &G::Pooling, &G::Arithmetic, &G::Arithmetic, &G::Arithmetic,
                                  &G::Concat, &G::Split, &G::Move, &G::Move});
    x = (this->*piece)(x);
    if (piece == &G::Layer && OneIn(3)) x = BatchNorm(x);
    if (OneIn(3)) x = Activation(x);
    if (ShapeOf(x).size() > kMostValues) x = GlobalPooling(x);
    if (const float size = SizeOfValues(x); size > 8) x = Scalar("_div_scalar", x, size);
    tensors_.push_back(x);
  }

  Graph Finish() {
    std::vector<Output> outputs;
    for (const Edge edge : Edges(tensors_)) {
      if (read_.count(edge) == 0 && builder_.producer(edge).op != nullptr) {
        outputs.push_back({"", random_.Flip() ? Layer(edge) : edge});
      }
    }
    // Any tensor may be one too: an input, a parameter, or one that is an output already.
    for (int more = outputs.empty() ? 1 : random_.Pick({0, 0, 1, 2}); more > 0; --more) {
      const auto any = random_.Int(0, static_cast<int64_t>(values_.size()) - 1);
      outputs.push_back({"", std::next(values_.begin(), any)->first});
    }
    return std::move(builder_).Finish(outputs);
  }

  QuantizeOptions Options(const Graph& graph) {
    using Method = CalibrationMethod;
    QuantizeOptions options;
    options.threads = 1;
    options.method =
        random_.Pick({Method::kAuto, Method::kAuto, Method::kAuto, Method::kNaive, Method::kEntropy,
                      Method::kPercentile, Method::kMse, Method::kNone});
    options.mode = random_.Pick({QuantizeMode::kSmart, QuantizeMode::kFull});
    options.target =
        random_.Pick({Target::kRequant, Target::kRequant, Target::kMxnet, Target::kOnnx});
    if (!OneIn(3)) return options;
    for (const Node& node : graph.nodes) {
      if (node.op == nullptr) continue;
      if (OneIn(5)) options.exclude.push_back(node.name);
      if (OneIn(40)) options.exclude_ops.push_back(node.op->name);
    }
    return options;
  }

  Random random_;
  Random name_random_;
  Naming naming_;
  bool has_open_batch_ = false;
  GraphBuilder builder_;
  std::vector<Batch> batches_;
  std::vector<std::string> given_names_;
  std::map<Edge, Tensor> values_;  // For the first batch.
  std::set<Edge> read_;
  Edges tensors_;  // Those that a piece may read.
  Edges layers_;
  Edge hub_;  // It gets many readers.
};

}  // namespace

RandomGraph MakeRandomGraph(unsigned seed, Naming naming) { return Generator(seed, naming).Make(); }

std::string Listing(const Graph& graph) {
  std::string text;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    text += Format("{:3} '{}' ", id, node.name);
    text += node.op != nullptr ? node.op->name : node.is_input() ? "input" : "parameter";
    if (node.shape) text += ToString(*node.shape);
    for (const Edge input : node.inputs) text += Format(" {}.{}", input.node, input.index);
    for (const auto& [key, value] : node.attrs) text += Format(" {}={}", key, value);
    text += '\n';
  }
  for (const Output& output : graph.outputs) {
    text += Format("output '{}' {}.{}\n", output.name, output.edge.node, output.edge.index);
  }
  return text;
}

}  // namespace requant::test
