#include "requant/checked_data.h"

#include <algorithm>
#include <map>

#include "check/hints/scale_probe.h"
#include "data/batches.h"
#include "graph/inference/layout_hint.h"
#include "graph_pass/passes.h"

namespace requant {
namespace {

constexpr int64_t kCheckedSamples = 8;

Tensor FirstSamples(const Tensor& batch) {
  Shape shape = batch.shape();
  shape[0] = std::min(shape[0], kCheckedSamples);
  return Tensor::View(batch.raw(), batch.dtype(), shape, batch.layout());
}

}  // namespace

struct CheckedData::Impl {
  /// What is known of one input.
  struct InputCheck {
    void Add(const Tensor& batch) {
      if (declared && !layout_warning) layout_warning = SwappedChannels(*declared, batch.shape());
      for (ScaleProbe& probe : probes) probe.Add(FirstSamples(batch));
    }

    std::optional<Shape> declared;
    std::optional<std::string> layout_warning;
    std::vector<ScaleProbe> probes;
  };

  std::map<std::string, InputCheck> inputs;
  int64_t samples = 0;
};

CheckedData::CheckedData(DataSource& data, const std::vector<Model>& models)
    : data_(data), impl_(std::make_unique<Impl>()) {
  for (const Model& given : models) {
    const Model model(SpellOut(given.graph()));
    for (int id = 0; id < model.graph().size(); ++id) {
      const Node& node = model.graph().nodes[id];
      if (!node.is_input()) continue;
      Impl::InputCheck& check = impl_->inputs[node.name];
      if (!check.declared) check.declared = node.shape;
      if (const auto probe = ScaleProbe::Find(model, id)) check.probes.push_back(*probe);
    }
  }
}

CheckedData::~CheckedData() = default;

std::optional<Batch> CheckedData::Next() {
  std::optional<Batch> batch = data_.Next();
  if (!batch || impl_->samples >= kCheckedSamples) return batch;
  impl_->samples += std::max<int64_t>(SampleCount(*batch), 1);
  for (const auto& [name, tensor] : batch->feed) {
    const auto check = impl_->inputs.find(name);
    if (check != impl_->inputs.end() && tensor.has_data() && tensor.shape().rank() > 1)
      check->second.Add(tensor);
  }
  return batch;
}

std::vector<std::string> CheckedData::warnings() const {
  std::vector<std::string> warnings;
  for (const auto& [name, check] : impl_->inputs) {
    if (check.layout_warning)
      warnings.push_back(Format("the input '{}' {}", name, *check.layout_warning));
    for (const ScaleProbe& probe : check.probes) {
      const std::optional<std::string> warning = probe.Warning();
      if (!warning) continue;
      warnings.push_back(*warning);
      break;
    }
  }
  return warnings;
}

}  // namespace requant
