#include "requant/state.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "graph_pass/analysis/matcher.h"
#include "graph_pass/fuse/fuse_transformers.h"
#include "graph_pass/fuse/read_caches_in_place.h"
#include "graph_pass/passes.h"
#include "requant/plugin/format.h"
#include "requant/plugin/graph.h"
#include "runtime/cache_storage.h"

namespace requant {
namespace {

using InputNodes = std::map<std::string, Node>;

InputNodes InputNodesOf(const Model& model) {
  InputNodes inputs;
  for (const Node& node : model.graph().nodes) {
    if (node.is_input()) inputs.emplace(node.name, node);
  }
  return inputs;
}

std::string NameOfAxis(const Node& input, int axis) {
  return axis < static_cast<int>(input.axis_names.size()) ? input.axis_names[axis] : "";
}

/// What the given inputs tell of the open extents.
class GivenExtents {
 public:
  GivenExtents(const InputNodes& nodes, const Feed& inputs) {
    for (const auto& [name, tensor] : inputs) {
      const auto node = nodes.find(name);
      if (node == nodes.end()) continue;
      const Shape& shape = tensor.shape();
      for (int axis = 0; axis < shape.rank(); ++axis)
        by_name_.emplace(NameOfAxis(node->second, axis), shape[axis]);
      if (shape.rank() > rank_ && rank_ < 2) {
        rank_ = shape.rank();
        batch_ = shape[0];
      }
    }
    by_name_.erase("");
  }

  int64_t Of(const Node& state, const Shape& declared, int axis) const {
    // A cache is (..., heads, positions, width), or (batch, positions, width).
    const bool is_first_open =
        std::find(declared.begin(), declared.end(), Shape::kOpen) == declared.begin() + axis;
    if (declared.rank() >= 4 && axis == declared.rank() - 2) return 0;
    const auto named = by_name_.find(NameOfAxis(state, axis));
    if (!is_first_open) return 0;
    if (named != by_name_.end()) return named->second;
    return axis > 0 && state.name.rfind("past", 0) == 0 && declared.rank() < 5 ? 0 : batch_;
  }

 private:
  std::map<std::string, int64_t> by_name_;
  int rank_ = 0;
  int64_t batch_ = 1;
};

Feed FirstState(const InputNodes& nodes, const std::vector<StatePair>& pairs, const Feed& inputs) {
  const GivenExtents extents(nodes, inputs);
  Feed state;
  for (const StatePair& pair : pairs) {
    if (inputs.count(pair.input) != 0) continue;
    const Node& node = nodes.at(pair.input);
    if (node.default_value.has_data()) {
      state[pair.input] = node.default_value.Clone();
      continue;
    }
    if (!node.shape) {
      Fail(ErrorKind::kInvalidInput,
           "the model declares no shape for the state '{}'. Give it in the first run, or load the "
           "model with its shape",
           pair.input);
    }
    const Shape& declared = *node.shape;
    Shape shape = declared;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == Shape::kOpen) shape[axis] = extents.Of(node, declared, axis);
    }
    const Tensor zeros(node.dtype.value_or(DType::kFloat32), shape);
    std::memset(zeros.raw(), 0, zeros.bytes());
    state[pair.input] = zeros;
  }
  return state;
}

void RequireStatePairs(const Model& model, const InputNodes& inputs,
                       const std::vector<StatePair>& pairs) {
  std::set<std::string> outputs;
  for (const Output& output : model.graph().outputs) outputs.insert(output.name);
  std::set<std::string> seen;
  for (const auto& [input, output] : pairs) {
    if (inputs.count(input) == 0 || outputs.count(output) == 0) {
      Fail(ErrorKind::kInvalidOption,
           "the model has no {} '{}'. Pair the name of an input with that of an output",
           inputs.count(input) == 0 ? "input" : "output",
           inputs.count(input) == 0 ? input : output);
    }
    if (!seen.insert(input).second)
      Fail(ErrorKind::kInvalidOption, "the state '{}' is paired twice. Give it one output", input);
  }
}

/// A state is a cache if the model joins it to something along an open axis, whatever its name.
void EmptyJoinedAxes(const Graph& graph, const std::vector<StatePair>& pairs, InputNodes& inputs) {
  std::set<std::string> states;
  for (const StatePair& pair : pairs) states.insert(pair.input);
  const Matcher match(graph);
  for (int id = 0; id < graph.size(); ++id) {
    if (!graph.nodes[id].Is("Concat")) continue;
    const int dim = match.Attribute<int>({id, 0}, "dim").value_or(1);
    for (const Edge part : graph.nodes[id].inputs) {
      const Node& source = graph.producer(part);
      if (!source.is_input() || states.count(source.name) == 0) continue;
      std::optional<Shape>& shape = inputs.at(source.name).shape;
      if (!shape || dim < -shape->rank() || dim >= shape->rank()) continue;
      int64_t& extent = (*shape)[dim < 0 ? dim + shape->rank() : dim];
      if (extent == Shape::kOpen) extent = 0;
    }
  }
}

/// The model's inputs, once the pairs have been checked. Some exporters leave the width of a cache
/// open, which then follows from the output that takes its place.
InputNodes InputsWithState(const Model& model, const std::vector<StatePair>& pairs) {
  InputNodes inputs = InputNodesOf(model);
  RequireStatePairs(model, inputs, pairs);
  EmptyJoinedAxes(model.graph(), pairs, inputs);
  std::map<std::string, Shape> outputs;
  for (const auto& [input, output] : pairs) {
    std::optional<Shape>& shape = inputs.at(input).shape;
    if (!shape || shape->rank() < 4) continue;
    const int last = shape->rank() - 1;
    if ((*shape)[last] != Shape::kOpen) continue;
    if (outputs.empty()) {
      for (const TensorInfo& info : model.outputs())
        outputs[info.name] = info.shape.value_or(Shape());
    }
    if (outputs.at(output).rank() == last + 1) (*shape)[last] = outputs.at(output)[last];
  }
  return inputs;
}

/// A merged decoder gives a batch of 0 for the encoder's keys and values, once it has them.
bool StandsForUnchanged(const Tensor& next, const Tensor& last) {
  return next.shape().rank() == 4 && next.shape()[0] == 0 && last.size() > 0;
}

}  // namespace

Feed InitialState(const Model& model, const std::vector<StatePair>& pairs, const Feed& inputs) {
  return FirstState(InputsWithState(model, pairs), pairs, inputs);
}

struct StatefulSession::Compiled {
  InputNodes inputs;
  std::vector<StatePair> pairs;
  std::multimap<std::string, std::string> inputs_by_output;
  /// For each cache that stays in place, the name of its storage in the state.
  std::map<std::string, std::string> storage;
  Session session;
};

StatefulSession::StatefulSession(Model model, const SessionOptions& options,
                                 std::vector<StatePair> pairs) {
  if (pairs.empty()) pairs = FindStatePairs(model);
  if (pairs.empty()) {
    Fail(ErrorKind::kInvalidOption,
         "the names of the model's inputs and outputs show no state. Say which output goes back "
         "into which input");
  }
  InputNodes inputs = InputsWithState(model, pairs);
  std::multimap<std::string, std::string> inputs_by_output;
  std::map<std::string, std::string> outputs;
  for (const auto& [input, output] : pairs) {
    inputs_by_output.emplace(output, input);
    outputs.emplace(input, output);
  }
  // The temporary drops the model's hold on the weights.
  Graph simple = Simplify(Model(std::move(model)).graph());
  GraphWithCaches found =
      ReadCachesInPlace(FuseTransformers(std::move(simple), options.fuse), outputs);
  compiled_ = std::make_shared<const Compiled>(
      Compiled{std::move(inputs), std::move(pairs), std::move(inputs_by_output),
               std::move(found.storage), Session(Model(std::move(found.graph)), options)});
}

Feed StatefulSession::WithState(const Feed& inputs) const {
  const Compiled& model = *compiled_;
  Feed feed = state_.empty() ? FirstState(model.inputs, model.pairs, inputs) : state_;
  for (const auto& [name, tensor] : inputs) feed[name] = tensor;
  for (const auto& [past, storage] : model.storage) {
    const Tensor& given = feed.at(past);
    if (state_.empty() || inputs.count(past) != 0) {
      feed[storage] = given.has_data() ? given.As(DType::kFloat32).As(Layout::kRowMajor) : given;
    }
  }
  return feed;
}

std::vector<StepProfile> StatefulSession::Profile(const Feed& inputs) const {
  return compiled_->session.Profile(WithState(inputs));
}

std::vector<NamedTensor> StatefulSession::Run(const Feed& inputs) {
  const Compiled& model = *compiled_;
  Feed feed = WithState(inputs);
  std::vector<NamedTensor> results;
  std::map<std::string, Tensor> additions;
  Feed next;
  for (NamedTensor& output : model.session.Run(feed)) {
    const auto [first, last] = model.inputs_by_output.equal_range(output.name);
    for (auto pair = first; pair != last; ++pair) {
      const std::string& input = pair->second;
      const Tensor& before = feed.at(input);
      if (model.storage.count(input) != 0) {
        additions[input] = output.tensor;
      } else if (!StandsForUnchanged(output.tensor, before)) {
        next[input] = output.tensor;
      } else {
        next[input] = inputs.count(input) != 0 ? before.Clone() : before;
      }
    }
    if (first == last) results.push_back(std::move(output));
  }
  // All that can fail comes first. Kept caches grow one at a time, which changes no state.
  for (const auto& [past, storage] : model.storage) {
    const int64_t count = additions.at(past).shape()[2];
    if (state_.empty() || inputs.count(past) != 0) {
      // While the feed shares it, the caller's memory is copied.
      next.insert({{past, feed.at(past)}, {storage, feed.at(storage)}});
      ReserveCache(next.at(storage), next.at(past), count);
    } else {
      feed.erase(storage);
      ReserveCache(state_.at(storage), state_.at(past), count);
      next.insert({{past, state_.at(past)}, {storage, state_.at(storage)}});
    }
  }
  for (const auto& [past, storage] : model.storage)
    AppendToCache(next.at(storage), next.at(past), additions.at(past));
  state_ = std::move(next);
  return results;
}

Feed StatefulSession::state() const {
  Feed copy;
  for (const StatePair& pair : compiled_->pairs) {
    if (state_.empty()) break;
    const Tensor& kept = state_.at(pair.input);
    const auto storage = compiled_->storage.find(pair.input);
    copy[pair.input] = storage != compiled_->storage.end()
                           ? CopyOfCache(state_.at(storage->second), kept)
                           : kept.Clone();
  }
  return copy;
}

const std::vector<StatePair>& StatefulSession::pairs() const { return compiled_->pairs; }

int StatefulSession::threads() const { return compiled_->session.threads(); }

}  // namespace requant
