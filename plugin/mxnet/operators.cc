#include "operators.h"

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <tuple>

#include "core/threads.h"
#include "format/file/text.h"
#include "graph/forward.h"
#include "requant/plugin/format.h"
#include "requant/plugin/parameter.h"
#include "requant/session.h"
#include "requant/shards.h"

namespace requant::mxnet {
namespace {

/// The header of a stored model, which has its checksum; its size; and the number of threads.
using PartKey = std::tuple<std::string, size_t, int>;

struct CompiledPart {
  PartKey key;
  std::vector<TensorInfo> inputs;
  Session session;
};

/// Without static_alloc, Gluon makes each node's state anew for every run. So the latest sessions
/// outlive their nodes.
std::shared_ptr<const CompiledPart> Compile(const PartKey& key, std::string_view stored) {
  constexpr size_t kMostBytes = size_t{1} << 30;
  constexpr size_t kMostParts = 256;
  // Never destroyed, since MXNet's threads may run on while the process ends.
  static auto& mutex = *new std::mutex;
  static auto& latest = *new std::list<std::shared_ptr<const CompiledPart>>;
  const std::lock_guard lock(mutex);
  const auto found = std::find_if(latest.begin(), latest.end(),
                                  [&](const auto& part) { return part->key == key; });
  if (found != latest.end()) {
    latest.splice(latest.begin(), latest, found);
    return latest.front();
  }
  Model model = ModelFromBytes(stored);
  latest.push_front(std::make_shared<CompiledPart>(
      CompiledPart{key, model.inputs(), Session(std::move(model), {std::get<int>(key)})}));
  size_t bytes = 0;
  size_t parts = 0;
  latest.remove_if([&](const auto& part) {
    const bool is_full = bytes > kMostBytes || ++parts > kMostParts;
    bytes += std::get<size_t>(part->key);
    return is_full;
  });
  return latest.front();
}

class PartForward {
 public:
  explicit PartForward(const Attrs& attrs) : threads_(ParseThreads(attrs.at("threads"))) {
    if (!ParseField(attrs.at("feeds"), feeds_)) FailAsMismatched();
  }

  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) {
    constexpr size_t kHeaderBytes = 16;
    const std::string_view stored(static_cast<char*>(inputs.back().raw()), inputs.back().bytes());
    const PartKey key{stored.substr(0, kHeaderBytes), stored.size(), threads_};
    if (!part_ || part_->key != key) part_ = Compile(key, stored);
    if (feeds_.size() != part_->inputs.size()) FailAsMismatched();
    Feed feed;
    for (size_t index = 0; index < feeds_.size(); ++index) {
      feed[part_->inputs[index].name] = inputs.at(feeds_[index].value());
    }
    std::vector<Tensor> outputs;
    for (const NamedTensor& output : part_->session.Run(feed)) outputs.push_back(output.tensor);
    return outputs;
  }

 private:
  [[noreturn]] static void FailAsMismatched() {
    Fail(
        "the stored model is not this node's. Load the parameters that were saved with the symbol");
  }

  int threads_;
  OptionalInts feeds_;  // For each input of the model, which of the node's it is.
  std::shared_ptr<const CompiledPart> part_;
};

bool Contains(const std::string& text, const char* piece) {
  return text.find(piece) != std::string::npos;
}

}  // namespace

std::vector<Operator> OperatorsForMxnet() {
  std::vector<Operator> operators{{kPartOperator, nullptr}};
  for (const Op* op : Op::All()) {
    std::string_view name = op->name;
    const bool is_quantized = Contains(op->name, "quantize") || StartsWith(name, "_requant_row_");
    // Fused operators are for the compiler, and MXNet cannot infer a shape from values.
    if (!is_quantized || Contains(op->name, "_fused_") || Contains(op->name, "_dynamic_")) continue;
    for (const std::string_view prefix : {"_contrib_", "_requant_", "_"}) {
      if (StartsWith(name, prefix)) name.remove_prefix(prefix.size());
    }
    operators.push_back({Format("requant_{}", name), op});
  }
  return operators;
}

Forward ForwardOf(const Operator& op, const Attrs& attrs) {
  if (op.op == nullptr) return PartForward(attrs);
  return [node = Node::Call(op.op->name, op.name, attrs)](const std::vector<Tensor>& inputs) {
    const ThreadScope scope(ResolveThreadCount(0));
    return Evaluate(node, inputs);
  };
}

int ParseThreads(const std::string& text) {
  const std::optional<int> threads = ParseNumber<int>(text);
  if (!threads) Fail("threads is '{}'. Give a number, or 0 for the default", text);
  return *threads;
}

}  // namespace requant::mxnet
