// Each micro-kernel that this CPU runs, through the driver, on layers of real models. A run
// gathers, multiplies and rounds to uint8, on one thread. The weights are packed before, and are in
// the cache.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <string>
#include <vector>

#include "ceilings.h"
#include "core/encoding.h"
#include "core/threads.h"
#include "kernel/matmul/gemm_conv.h"

namespace requant::bench {
namespace {

struct LayerShape {
  const char* name;
  int64_t height;  ///< Of the output. 1 for tokens.
  int64_t width;
  int64_t inputs;
  int64_t outputs;
  int64_t kernel = 1;
  int64_t stride = 1;

  kernel::WindowAxis Axis(int64_t out) const {
    return {out * stride, out, kernel, stride, 1, kernel / 2};
  }
};

constexpr LayerShape kLayers[]{
    {"resnet50/stem", 112, 112, 3, 64, 7, 2},
    {"resnet50/56x56_expand", 56, 56, 64, 256},
    {"resnet50/56x56_3x3", 56, 56, 64, 64, 3},
    {"resnet50/14x14_3x3", 14, 14, 256, 256, 3},
    {"resnet50/7x7_reduce", 7, 7, 2048, 512},
    {"mobilenet_v2/112x112_expand", 112, 112, 16, 96},
    {"mobilenet_v2/14x14_project", 14, 14, 576, 96},
    {"minilm/feed_forward", 1, 128, 384, 1536},
    {"vit/feed_forward", 1, 197, 3072, 768},
    {"decoder/one_token", 1, 1, 576, 1536},
};

void RunLayer(benchmark::State& state, const kernel::MicroKernel* micro, const LayerShape& layer,
              std::optional<double> ceiling) {
  const ThreadScope scope(1);
  const kernel::Window window{1, {}, layer.Axis(layer.height), layer.Axis(layer.width)};
  kernel::Filter filter{1, layer.outputs, window.taps(), layer.inputs, {}};
  // Small enough for the pair bound, and sized as trained weights and rectified data are.
  std::minstd_rand random;
  std::normal_distribution<float> normal(0, 25);
  filter.weights.resize(layer.outputs * filter.depth());
  for (int8_t& weight : filter.weights) {
    weight = static_cast<int8_t>(std::clamp(normal(random), -64.0F, 64.0F));
  }
  std::vector<uint8_t> data(window.in_pixels() * layer.inputs);
  for (uint8_t& code : data) code = static_cast<uint8_t>(std::clamp(normal(random), 0.0F, 255.0F));

  const auto conv = kernel::PackGemmConv(filter, *micro);
  const auto scratch = AllocateAligned(conv->ScratchBytes(window));
  const auto out = AllocateAligned(window.out_pixels() * layer.outputs);
  const std::vector<int32_t> bias(layer.outputs);
  const std::vector<float> factors(layer.outputs, 0.002F);
  kernel::Epilogue epilogue;
  epilogue.bias = bias.data();
  epilogue.factors = factors.data();
  epilogue.out = {out.get(), DType::kUint8, layer.outputs, EncodingOf(1, 0, DType::kUint8)};
  const auto start = std::chrono::steady_clock::now();
  for ([[maybe_unused]] auto turn : state) {
    conv->Run(window, {data.data(), DType::kUint8, 0}, epilogue, scratch.get());
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  const int64_t work = window.out_pixels() * layer.outputs * filter.depth();
  const double rate = static_cast<double>(work * state.iterations()) / time.count();
  state.counters["GMAC/s"] = rate / 1e9;
  if (ceiling) state.counters["% of ceiling"] = 100 * rate / *ceiling;
  state.SetLabel(conv->name(window));
}

void RegisterAll() {
  for (const kernel::MicroKernel* micro : kernel::MicroKernels()) {
    if (!kernel::CpuHas(micro->needs) || micro->needs == kernel::Isa::kScalar) continue;
    const std::optional<double> ceiling = MeasureCeiling(*micro);
    if (ceiling) {
      benchmark::AddCustomContext(std::string("ceiling of ") + micro->name,
                                  std::to_string(static_cast<int>(*ceiling / 1e9)) + " GMAC/s");
    }
    for (const LayerShape& layer : kLayers) {
      const std::string name = std::string(micro->name) + "/" + layer.name;
      benchmark::RegisterBenchmark(name.c_str(), RunLayer, micro, layer, ceiling)
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

}  // namespace
}  // namespace requant::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  requant::bench::RegisterAll();
  benchmark::RunSpecifiedBenchmarks();
}
