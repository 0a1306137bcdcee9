#include "requant/interrupt.h"

#include "support/errors.h"
#include "support/network.h"

namespace requant::test {
namespace {

TEST(InterruptScope, StopsQuantizingAfterTheLastBatch) {
  Network net;
  const Model model = net.Done({net.Conv(net.Relu(net.Conv(net.data, 3, 8)), 8, 8)});
  const Tensor data = net.random.Normal({2, 3, 4, 4});
  bool has_read_all = false;
  QuantizeOptions options;
  options.on_progress = [&](int64_t done, std::optional<int64_t> total) {
    has_read_all = done == total;
  };
  {
    const InterruptScope scope([&] {
      if (has_read_all) throw Error("stopped");
    });
    EXPECT_THAT(ErrorOf([&] { QuantizeOn(model, {data, data}, options); }), Mentions("stopped"));
  }
  EXPECT_NO_THROW(QuantizeOn(model, {data, data}, options));
}

}  // namespace
}  // namespace requant::test
