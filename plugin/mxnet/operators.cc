#include "operators.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <utility>

#include "core/threads.h"
#include "format/checkpoint/plugin_nodes.h"
#include "format/file/text.h"
#include "graph/forward.h"
#include "graph/inference/inference.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"
#include "requant/session.h"

namespace requant::mxnet {
namespace {

struct CompiledModel {
  /// The headers of the stored graph and arrays, which have their checksums, and the threads.
  std::string key;
  size_t stored_bytes;
  std::vector<TensorInfo> inputs;
  Session session;
};

/// Without static_alloc, Gluon makes each node's state anew for every run. So the latest sessions
/// outlive their nodes.
std::shared_ptr<const CompiledModel> Compile(const std::string& key, const std::string& graph,
                                             const std::vector<std::string_view>& arrays,
                                             int threads) {
  constexpr size_t kMostBytes = size_t{1} << 30;
  constexpr size_t kMostModels = 256;
  // Never destroyed, since MXNet's threads may run on while the process ends.
  static auto& mutex = *new std::mutex;
  static auto& latest = *new std::list<std::shared_ptr<const CompiledModel>>;
  const std::lock_guard lock(mutex);
  const auto found = std::find_if(latest.begin(), latest.end(),
                                  [&](const auto& compiled) { return compiled->key == key; });
  if (found != latest.end()) {
    latest.splice(latest.begin(), latest, found);
    return latest.front();
  }
  Model model = RestoreModel(graph, arrays);
  size_t stored_bytes = graph.size();
  for (const std::string_view array : arrays) stored_bytes += array.size();
  latest.push_front(std::make_shared<CompiledModel>(
      CompiledModel{key, stored_bytes, model.inputs(), Session(std::move(model), {threads})}));
  size_t bytes = 0;
  size_t models = 0;
  latest.remove_if([&](const auto& compiled) {
    const bool is_full = bytes > kMostBytes || ++models > kMostModels;
    bytes += compiled->stored_bytes;
    return is_full;
  });
  return latest.front();
}

/// Outside its NumPy mode, MXNet gives a scalar the shape [1].
Shape ShapeForModel(const TensorInfo& input, const Shape& given) {
  return input.shape == Shape() && given.size() == 1 ? Shape() : given;
}

class ModelForward {
 public:
  explicit ModelForward(Attrs attrs)
      : attrs_(std::move(attrs)), threads_(ParseThreads(attrs_[kThreadsAttribute])) {}

  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) {
    constexpr size_t kHeaderBytes = 16;
    const PluginInputs places(attrs_, inputs.size());
    const std::string& graph = attrs_[kGraphAttribute];
    std::string key = Format("{} {}", threads_, graph.substr(0, 2 * kHeaderBytes));
    std::vector<std::string_view> arrays;
    for (size_t index = places.first_array; index < inputs.size(); ++index) {
      arrays.emplace_back(static_cast<char*>(inputs[index].raw()), inputs[index].bytes());
      key.append(arrays.back().substr(0, kHeaderBytes))
          .append(std::to_string(arrays.back().size()));
    }
    if (!compiled_ || compiled_->key != key) compiled_ = Compile(key, graph, arrays, threads_);
    places.RequireFit(compiled_->inputs.size());
    Feed feed;
    for (size_t index = 0; index < places.feeds.size(); ++index) {
      const TensorInfo& input = compiled_->inputs[index];
      const Tensor& given = inputs[places.feeds[index]];
      feed[input.name] = given.Reshaped(ShapeForModel(input, given.shape()));
    }
    std::vector<Tensor> outputs;
    for (const NamedTensor& output : compiled_->session.Run(feed)) outputs.push_back(output.tensor);
    return outputs;
  }

 private:
  Attrs attrs_;
  int threads_;
  std::shared_ptr<const CompiledModel> compiled_;
};

/// Runs the model that a node holds.
class ModelOperator final : public Operator {
 public:
  using Operator::Operator;

  bool HasSubgraph() const override { return name() == kPartOperator; }

  Counts CountsOf(const Attrs& attrs) const override {
    OptionalInts feeds;
    const std::optional<int> outputs = ParseNumber<int>(TextOf(attrs, kOutputsAttribute));
    if (!ParseField(TextOf(attrs, kFeedsAttribute), feeds) || !outputs || *outputs < 1) {
      Fail("a {} node is damaged. Make it again with requant.mxnet.load_checkpoint", name());
    }
    return {static_cast<int>(feeds.size()), *outputs};
  }

  DTypes OutputTypes(const Attrs& attrs, std::vector<std::optional<DType>>& in) const override {
    const Model model = ModelWithoutWeights(TextOf(attrs, kGraphAttribute));
    std::map<std::string, DType> types;
    auto given = in.begin();
    for (const TensorInfo& input : InputsOf(model, in.size())) {
      // A run converts what it gets to the type that the model declares.
      const DType dtype = input.dtype.value_or(given->value_or(DType::kFloat32));
      types[input.name] = dtype;
      if (!*given) *given = InMxnet(dtype);
      ++given;
    }
    const EdgeMap<DType> inferred = InferTypes(model.graph(), types);
    DTypes out;
    for (const Output& output : model.graph().outputs)
      out.push_back(InMxnet(inferred[output.edge]));
    return out;
  }

  Shapes OutputShapes(const Attrs& attrs, const Shapes& in) const override {
    const Model model = ModelWithoutWeights(TextOf(attrs, kGraphAttribute));
    std::map<std::string, Shape> shapes;
    auto given = in.begin();
    for (const TensorInfo& input : InputsOf(model, in.size())) {
      shapes[input.name] = ShapeForModel(input, *given++);
    }
    const EdgeMap<std::optional<Shape>> inferred = InferShapes(model.graph(), shapes);
    Shapes out;
    for (const Output& output : model.graph().outputs) {
      const std::optional<Shape>& shape = inferred[output.edge];
      if (!shape) {
        Fail(
            "the shape of '{}' depends on the data, but MXNet needs it before a run. Load the "
            "model "
            "with earlier outputs, or run it in a requant.Session",
            output.name);
      }
      out.push_back(shape->rank() > 0 ? *shape : Shape{1});
    }
    return out;
  }

  Forward ForwardOf(Attrs attrs) const override { return ModelForward(std::move(attrs)); }

 private:
  static const std::string& TextOf(const Attrs& attrs, const char* key) {
    const auto found = attrs.find(key);
    if (found == attrs.end()) Fail("a {} node lacks the attribute '{}'", kModelOperator, key);
    return found->second;
  }

  static std::vector<TensorInfo> InputsOf(const Model& model, size_t count) {
    std::vector<TensorInfo> inputs = model.inputs();
    if (inputs.size() != count) Fail("the model has {} inputs, but gets {}", inputs.size(), count);
    return inputs;
  }

  /// MXNet 1.9.1 lacks the integer types after bool.
  static DType InMxnet(DType dtype) { return dtype <= DType::kBool ? dtype : DType::kInt64; }
};

/// Runs one of the registry's operators.
class RegisteredOperator final : public Operator {
 public:
  explicit RegisteredOperator(const Op& op) : Operator(NameInMxnet(op.name)), op_(op) {}

  Counts CountsOf(const Attrs& attrs) const override {
    const Node node = NodeWith(attrs);
    return {static_cast<int>(op_.InputNames(node).size()), node.num_outputs};
  }

  DTypes OutputTypes(const Attrs& attrs, std::vector<std::optional<DType>>& in) const override {
    DTypes types;
    for (std::optional<DType>& dtype : in) {
      types.push_back(dtype.value_or(DType::kFloat32));
      dtype = types.back();
    }
    return InferNodeTypes(NodeWith(attrs), types);
  }

  Shapes OutputShapes(const Attrs& attrs, const Shapes& in) const override {
    const Node node = NodeWith(attrs);
    std::vector<std::optional<Shape>> known(in.begin(), in.end());
    InputShapes shapes(node, known);
    return InferNodeShapes(node, shapes);
  }

  Forward ForwardOf(Attrs attrs) const override {
    return [node = NodeWith(attrs)](const std::vector<Tensor>& inputs) {
      const ThreadScope scope(ResolveThreadCount(0));
      return Evaluate(node, inputs);
    };
  }

 private:
  Node NodeWith(const Attrs& attrs) const { return Node::Call(op_.name, name(), attrs); }

  const Op& op_;
};

bool Contains(const std::string& text, const char* piece) {
  return text.find(piece) != std::string::npos;
}

}  // namespace

std::vector<std::unique_ptr<Operator>> OperatorsForMxnet() {
  std::vector<std::unique_ptr<Operator>> operators;
  for (const char* name : {kPartOperator, kModelOperator}) {
    operators.push_back(std::make_unique<ModelOperator>(name));
  }
  for (const Op* op : Op::All()) {
    const bool is_quantized =
        Contains(op->name, "quantize") || StartsWith(op->name, "_requant_row_");
    // Fused operators are for the compiler, and MXNet cannot infer a shape from values.
    if (!is_quantized || Contains(op->name, "_fused_") || Contains(op->name, "_dynamic_")) continue;
    operators.push_back(std::make_unique<RegisteredOperator>(*op));
  }
  return operators;
}

int ParseThreads(const std::string& text) {
  const std::optional<int> threads = ParseNumber<int>(text);
  if (!threads) Fail("threads is '{}'. Give a number, or 0 for the default", text);
  return *threads;
}

}  // namespace requant::mxnet
