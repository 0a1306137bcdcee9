// Random numbers without state. Each is a hash of the seeds and of its own indices, so it does not
// depend on the threads, on the CPU, on earlier runs or on the tensor's extents.

#include <cmath>
#include <cstring>

#include "kernel/elementwise/math.h"
#include "operator/tensor/moves.h"
#include "requant/plugin/parallel.h"

namespace requant {
namespace {

struct NoiseParam : dmlc::Parameter<NoiseParam> {
  enum Distribution { kUniform, kNormal };
  int distribution;
  std::optional<float> seed;
  int num_keys;

  DMLC_DECLARE_PARAMETER(NoiseParam) {
    DMLC_DECLARE_FIELD(distribution)
        .add_enum("uniform", kUniform)
        .add_enum("normal", kNormal)
        .describe("Uniform strictly between 0 and 1, or normal with mean 0 and deviation 1.");
    DMLC_DECLARE_FIELD(seed).set_default({}).describe("Sets this node apart. Default: 0.");
    DMLC_DECLARE_FIELD(num_keys).set_default(0).set_lower_bound(0).describe(
        "How many further seeds it takes as inputs, each one int64.");
  }
};
REQUANT_REGISTER_PARAMETER(NoiseParam);

/// Output `number` of the generator SplitMix64 that starts at `state`.
uint64_t SplitMix(uint64_t state, uint64_t number) {
  uint64_t bits = state + (number + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

/// From the lowest 23 bits.
float UniformOf(uint64_t bits) { return (static_cast<float>(bits & 0x7FFFFF) + 0.5F) * 0x1p-23F; }

/// Marsaglia's polar method, which needs only functions that give the same bits on every CPU.
float NormalOf(uint64_t bits) {
  for (uint64_t trial = 0;; ++trial) {
    const uint64_t point = SplitMix(bits, trial);
    const float x = 2 * UniformOf(point) - 1;
    const float y = 2 * UniformOf(point >> 32) - 1;
    const float square = x * x + y * y;
    if (square < 1) return x * std::sqrt(-2 * kernel::Log(square) / square);
  }
}

void DrawNoise(const OpCall& call) {
  const auto& param = call.node.param<NoiseParam>();
  const float seed = param.seed.value_or(0);
  uint32_t seed_bits = 0;
  std::memcpy(&seed_bits, &seed, sizeof(seed));
  uint64_t key = SplitMix(0, seed_bits);
  for (size_t input = 1; input < call.in.size(); ++input)
    key = SplitMix(key, *call.in[input].data<int64_t>());
  if (call.out[0].size() == 0) return;
  const Shape& shape = call.out[0].shape();
  const int64_t width = shape.rank() > 0 ? shape.back() : 1;
  const auto draw = param.distribution == NoiseParam::kNormal ? NormalOf : UniformOf;
  ParallelFor(call.out[0].size() / width, GrainFor(8 * width),
              [&](int64_t begin, int64_t end, int) {
                for (int64_t row = begin; row < end; ++row) {
                  uint64_t row_key = key;
                  int64_t rest = row;
                  for (int axis = shape.rank() - 2; axis >= 0; rest /= shape[axis--])
                    row_key = SplitMix(row_key, rest % shape[axis]);
                  float* out = call.out[0].data<float>() + row * width;
                  for (int64_t i = 0; i < width; ++i) out[i] = draw(SplitMix(row_key, i));
                }
              });
}

Names NoiseInputs(const Node& node) {
  const int count = node.param<NoiseParam>().num_keys;
  Names names = count > 0 ? NumberedNames("key", count) : Names();
  names.insert(names.begin(), "shape");
  return names;
}

Shapes NoiseShape(const Node& /*node*/, InputShapes& in) {
  for (int input = 1; input < in.size(); ++input) {
    if (MustDiffer(CountElements(in.symbolic(input, 1)), 1)) {
      Fail("a seed is {}, but must be one number", in.symbolic(input));
    }
  }
  return {Operands(in).list(0)};
}

}  // namespace

REQUANT_REGISTER_OP(_requant_random)
    .describe("Random numbers of a shape. The same seeds give the same numbers in every run.")
    .inputs({"shape"}, NoiseInputs)
    .params<NoiseParam>()
    .set_attr<FInferShape>(NoiseShape)
    .set_attr<FInferType>([](const Node& node, const DTypes& in) {
      for (int input = 0; input < static_cast<int>(in.size()); ++input)
        RequireType(node, in, input, {DType::kInt64});
      return DTypes{DType::kFloat32};
    })
    .set_attr<FCompute>(DrawNoise);

}  // namespace requant
