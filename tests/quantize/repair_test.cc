#include "core/threads.h"
#include "quantize/repair/remedies.h"
#include "quantize/steps.h"
#include "support/network.h"

namespace requant::test {
namespace {

/// Each has one peak, which widens the range of the hidden tensor.
std::vector<Batch> PeakyImages(int count) {
  Random random(1);
  std::vector<Batch> batches;
  for (int image = 0; image < count; ++image) {
    std::vector<double> pixels(64);
    for (double& pixel : pixels) pixel = static_cast<double>(random.Int(0, 15));
    pixels[image] = 255;
    batches.push_back({{{"data", Floats(pixels, Shape{1, 1, 8, 8})}}, {}, ""});
  }
  return batches;
}

TEST(Repair, ClipsOnlyIfItCanMeasureOnSixteenBatchesOrOnAll) {
  Network net;
  const auto scaled = [&](Edge in, double weight) {
    return net.Op("Convolution", {in, net.Constant(Floats({weight}, Shape{1, 1, 1, 1}))},
                  {{"kernel", "(1,1)"}, {"num_filter", "1"}, {"no_bias", "True"}});
  };
  const Edge hidden = net.Op("abs", {scaled(net.data, 0.5)});
  const Edge shifted = net.Op("_plus_scalar", {hidden}, {{"scalar", "0.3"}});
  const Model model =
      net.Done({net.Op("clip", {scaled(shifted, 1)}, {{"a_min", "0"}, {"a_max", "8"}})});
  const ThreadScope scope(1);
  const auto clipped = [&](int batch_count, double work) {
    const std::vector<Batch> batches = PeakyImages(batch_count);
    const Calibration seen = Calibration::Gather(model, *OpenData(batches), 1);
    QuantizeOptions options;
    options.threads = 1;
    const Exclusions none(options, model, model.graph());
    Recipe blank{model};
    blank.statistics = std::make_shared<Statistics>(seen.statistics());
    const Job job(blank, options, none, batches);
    const Recipe draft = RunSteps(job, blank, Stage::kDraft, Stage::kDraft);
    return Remedies(job, draft).WithCheapOnes(work).ranges.size();
  };
  // About 50 measurements of six nodes, each of which counts as 1e5.
  constexpr double kWorkOfABatch = 3.2e7;
  EXPECT_EQ(clipped(32, 8 * kWorkOfABatch), 0);
  EXPECT_GT(clipped(32, 20 * kWorkOfABatch), 0);
  EXPECT_GT(clipped(12, 14 * kWorkOfABatch), 0);
  // So few show no rare peak at all.
  EXPECT_EQ(clipped(4, 8 * kWorkOfABatch), 0);
}

}  // namespace
}  // namespace requant::test
