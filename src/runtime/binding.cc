#include "runtime/binding.h"

#include <cstring>
#include <string_view>
#include <utility>

#include "core/strided.h"
#include "graph/forward.h"
#include "graph/inference/shape_inference.h"
#include "requant/plugin/op.h"

namespace requant {
namespace {

// A step does not tell what it holds. These are on the high side for a plain one, for a layer with
// its factors for each channel, and for a layer with the code that oneDNN has generated.
constexpr size_t kPlainStepBytes = size_t{2} << 10;
constexpr size_t kPreparedStepBytes = size_t{16} << 10;
constexpr size_t kGeneratedStepBytes = size_t{256} << 10;

void CopyEach(const OpCall& call) {
  for (size_t index = 0; index < call.in.size(); ++index) Copy(call.in[index], call.out[index]);
}

std::vector<Binding::Result> ResultsOf(const std::vector<Tensor>& outputs) {
  std::vector<Binding::Result> results;
  results.reserve(outputs.size());
  for (const Tensor& output : outputs) results.push_back({0, output.bytes(), output.has_data()});
  return results;
}

/// Turns each input into what the node's forward gets.
std::vector<Binding::Access> Arrange(const Node& node, std::vector<Tensor>& inputs) {
  const std::vector<Layout> layouts = InputLayouts(node, inputs);
  const auto* use = AttrOf<FInputUse>(node);
  std::vector<Binding::Access> access(inputs.size(), Binding::Access::kDirect);
  for (size_t index = 0; index < inputs.size(); ++index) {
    Tensor& input = inputs[index];
    const Layout layout = layouts[index];
    if (use != nullptr && (*use)(node, static_cast<int>(index)) == InputUse::kShape) {
      access[index] = Binding::Access::kShapeOnly;
      input = WithoutData(input, layout);
    } else if (input.layout() == layout) {
      continue;
    } else if (input.has_data() || LayoutsCoincide(input.shape())) {
      input = input.As(layout);
    } else {
      access[index] = Binding::Access::kReordered;
      input = WithoutData(input, layout);
    }
  }
  return access;
}

bool FitsInPlaceOf(const Tensor& source, const Tensor& out) {
  const bool same_order = source.layout() == out.layout() &&
                          (out.layout() == Layout::kRowMajor || source.shape() == out.shape());
  return same_order && source.size() == out.size() && source.bytes() == out.bytes();
}

}  // namespace

Binding::Binding(const Node& node, const PreparedOp* prepared, std::vector<Tensor> inputs)
    : in(std::move(inputs)) {
  access = Arrange(node, in);
  out = InferForBinding(node, in);
  results = ResultsOf(out);
  if (results[0].is_known) {
    in.clear();
    access.clear();
    return;
  }
  std::vector<Tensor> unwritten;
  unwritten.reserve(out.size());
  for (const Tensor& output : out) unwritten.push_back(WithoutData(output, output.layout()));
  const OpCall call{node, in, unwritten};
  step = prepared != nullptr ? prepared->Bind(call) : ComputeStep(call);
  if (const auto* rule = AttrOf<FInPlace>(node)) in_place = (*rule)(node);
  if (in_place && !FitsInPlaceOf(in[*in_place], out[0])) in_place.reset();

  footprint = kPlainStepBytes;
  if (prepared != nullptr) {
    const auto* by_cpu = AttrOf<FDependsOnCpu>(node);
    footprint = by_cpu != nullptr && (*by_cpu)(node) ? kGeneratedStepBytes : kPreparedStepBytes;
  }
}

Binding::Binding(std::vector<Tensor> inputs, std::vector<Tensor> outputs)
    : in(std::move(inputs)),
      out(std::move(outputs)),
      access(in.size(), Access::kDirect),
      results(ResultsOf(out)),
      step{CopyEach, 0, "", 0},
      footprint(kPlainStepBytes) {}

bool AreSame(const Tensor& a, const Tensor& b) {
  return a.has_data() == b.has_data() && AreAlike(a, b) &&
         (a.raw() == b.raw() || std::memcmp(a.raw(), b.raw(), a.bytes()) == 0);
}

uint64_t HashOfForm(const Tensor& tensor) {
  uint64_t hash = MixHash(
      1, 2 * static_cast<uint64_t>(tensor.dtype()) + static_cast<uint64_t>(tensor.layout()));
  for (const int64_t extent : tensor.shape()) hash = MixHash(hash, extent);
  return hash;
}

uint64_t HashOfValue(const Tensor& tensor) {
  if (!tensor.has_data()) return HashOfForm(tensor);
  const std::string_view bytes(static_cast<const char*>(tensor.raw()), tensor.bytes());
  return MixHash(HashOfForm(tensor), std::hash<std::string_view>()(bytes));
}

}  // namespace requant
