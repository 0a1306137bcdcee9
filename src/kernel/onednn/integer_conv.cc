// oneDNN is exact in one form only: uint8 by int8 to raw int32, with no bias, zero point or scale,
// and with sums that a float holds. So it gets plain products of one size, on one thread each:
//
//   data      | part 0: kRows by part_depth | part 1 | ...     dense uint8, in a worker's room
//   weights   [group][block of columns][part]                  each in oneDNN's own layout
//
// The depth is cut into as few parts as keep every sum that small, for any data.

#ifdef __x86_64__

#include "kernel/onednn/integer_conv.h"

#include <algorithm>
#include <array>
#include <functional>
#include <vector>

#include "core/memory.h"
#include "core/threads.h"
#include "kernel/avx2/convolutions.h"
#include "kernel/onednn/engine.h"
#include "kernel/patch_conv.h"
#include "kernel/vectorized.h"

namespace requant::kernel::onednn {
namespace {

using avx2::StartOfSum;
using avx2::UnsignedOffset;
using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Type = dnnl::memory::data_type;

constexpr int64_t kTileDepth = 64;
constexpr int64_t kTileCols = 16;
constexpr int64_t kRows = 64;
constexpr int64_t kMostCols = 256;
constexpr int64_t kLargestExactSum = 1 << 24;

bool SumsStayExact(const Filter& filter, int64_t part_depth) {
  for (int64_t channel = 0; channel < filter.out_channels; ++channel) {
    for (int64_t first = 0; first < filter.depth(); first += part_depth) {
      int64_t above = 0;
      int64_t below = 0;
      std::for_each_n(filter.row(channel) + first, std::min(part_depth, filter.depth() - first),
                      [&](int weight) {
                        above += std::max(weight, 0);
                        below -= std::min(weight, 0);
                      });
      if (std::max(above, below) * UINT8_MAX > kLargestExactSum) return false;
    }
  }
  return true;
}

/// The size of every product of a layer, and oneDNN's kernel for it.
struct Product {
  explicit Product(const Filter& filter)
      : cols(RoundUp(CeilDiv(filter.group_outputs(), CeilDiv(filter.group_outputs(), kMostCols)),
                     kTileCols)) {
    do {
      depth = RoundUp(CeilDiv(filter.depth(), ++parts), kTileDepth);
    } while (!SumsStayExact(filter, depth));
    parts = CeilDiv(filter.depth(), depth);

    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const ThreadScope one_thread(1);
    description = {Engine(), Desc({kRows, depth}, Type::u8, Tag::ab),
                   Desc({depth, cols}, Type::s8, Tag::any), Desc({kRows, cols}, Type::s32, Tag::ab),
                   attributes};
  }

  int64_t cols;
  int64_t depth = 0;
  int64_t parts = 0;
  dnnl::matmul::primitive_desc description;
};

class MatmulConv final : public PatchConv {
 public:
  MatmulConv(const Filter& filter, const Product& product)
      : PatchConv({filter.groups, filter.group_inputs, filter.group_outputs(), filter.depth(),
                   kRows, product.cols}),
        product_(product),
        data_desc_(product.description.src_desc()),
        sums_desc_(product.description.dst_desc()),
        scratch_desc_(product.description.scratchpad_desc()),
        weight_sums_(RowSums(filter)) {
    const ThreadScope one_thread(1);
    matmul_ = dnnl::matmul(product.description);
    for (int64_t group = 0; group < filter.groups; ++group) {
      const int64_t end = (group + 1) * filter.group_outputs();
      for (int64_t channel = end - filter.group_outputs(); channel < end; channel += product.cols) {
        for (int64_t part = 0; part < product.parts; ++part) {
          weights_.push_back(Pack(filter, channel, std::min(product.cols, end - channel), part));
        }
      }
    }
  }

  std::string name(const Window& /*window*/) const override {
    const std::string kernel = std::string("oneDNN ") + product_.description.impl_info_str();
    return product_.parts == 1 ? kernel : fmt::format("{}, in {} parts", kernel, product_.parts);
  }

 private:
  int64_t part_bytes() const { return kRows * product_.depth; }
  int64_t sum_bytes() const { return kRows * product_.cols * int64_t{sizeof(int32_t)}; }
  int64_t TermsOf(int64_t part) const {
    return std::min(product_.depth, sizes().depth - part * product_.depth);
  }

  dnnl::memory Pack(const Filter& filter, int64_t first_channel, int64_t cols, int64_t part) const {
    std::vector<int8_t> rows(product_.cols * product_.depth);
    for (int64_t col = 0; col < cols; ++col) {
      std::copy_n(filter.row(first_channel + col) + part * product_.depth, TermsOf(part),
                  &rows[col * product_.depth]);
    }
    dnnl::memory from({{product_.depth, product_.cols}, Type::s8, Tag::ba}, Engine(), rows.data());
    dnnl::memory to(product_.description.weights_desc(), Engine());
    dnnl::stream stream(Engine());
    dnnl::reorder(from, to).execute(stream, from, to);
    stream.wait();
    return to;
  }

  /// The data, one part's sums, and oneDNN's own scratch memory.
  size_t RoomBytes() const override {
    return product_.parts * part_bytes() + sum_bytes() + scratch_desc_.get_size();
  }

  /// What it leaves unwritten meets weights of zero, or makes sums that nothing reads.
  void Arrange(const Patches& patches, const ConvInput& input, std::byte* room) const override {
    const auto flip = static_cast<uint8_t>(UnsignedOffset(input.dtype));
    Vectorized([&] {
      for (int64_t part = 0; part < product_.parts; ++part) {
        auto* rows = reinterpret_cast<uint8_t*>(room + part * part_bytes());
        for (int64_t row = 0; row < patches.rows; ++row) {
          const uint8_t* codes = patches.codes + row * patches.stride + part * product_.depth;
          std::transform(codes, codes + TermsOf(part), rows + row * product_.depth,
                         [flip](uint8_t code) { return static_cast<uint8_t>(code ^ flip); });
        }
      }
    });
  }

  void Multiply(std::byte* room, const ConvInput& input, const SumBlock& block) const override {
    const int64_t group = block.first_col / sizes().group_outputs;
    const int64_t col_block = group * CeilDiv(sizes().group_outputs, product_.cols) +
                              block.first_col % sizes().group_outputs / product_.cols;
    std::byte* const after_data = room + product_.parts * part_bytes();
    const int32_t zero_point = input.zero_point + UnsignedOffset(input.dtype);
    std::array<uint32_t, kMostCols> start;
    for (int64_t col = 0; col < block.cols; ++col) {
      start[col] = StartOfSum(0, zero_point, weight_sums_[block.first_col + col]);
    }
    for (int64_t part = 0; part < product_.parts; ++part) {
      Execute(room + part * part_bytes(), weights_[col_block * product_.parts + part], after_data,
              after_data + sum_bytes());
      // Unsigned, since a sum may wrap around on its way.
      Vectorized([&start, block, part, after_data] {
        for (int64_t row = 0; row < block.rows; ++row) {
          auto* sums = reinterpret_cast<uint32_t*>(block.sums) + row * block.stride;
          const uint32_t* before = part == 0 ? start.data() : sums;
          const auto* added = reinterpret_cast<uint32_t*>(after_data) + row * block.stride;
          std::transform(before, before + block.cols, added, sums, std::plus<>());
        }
      });
    }
  }

  void Execute(void* data, const dnnl::memory& weights, void* sums, void* scratch) const {
    const ThreadScope one_thread(1);
    Guarded([&] {
      dnnl::stream stream(Engine());
      matmul_.execute(stream, {{DNNL_ARG_SRC, {data_desc_, Engine(), data}},
                               {DNNL_ARG_WEIGHTS, weights},
                               {DNNL_ARG_DST, {sums_desc_, Engine(), sums}},
                               {DNNL_ARG_SCRATCHPAD, {scratch_desc_, Engine(), scratch}}});
      stream.wait();
    });
  }

  Product product_;
  Desc data_desc_;
  Desc sums_desc_;
  Desc scratch_desc_;
  dnnl::matmul matmul_;
  std::vector<dnnl::memory> weights_;
  std::vector<int32_t> weight_sums_;
};

}  // namespace

bool HasAmx() {
  // Each instruction set's number has the bits of those that it includes.
  constexpr auto kAmx = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_amx);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & kAmx) == kAmx;
}

std::unique_ptr<IntegerConv> PackConv(const Filter& filter) {
  return Guarded([&] { return std::make_unique<MatmulConv>(filter, Product(filter)); });
}

std::unique_ptr<IntegerConv> TryPackForAmx(const Filter& filter) {
  if (filter.depth() < kTileDepth || filter.group_outputs() < 2 * kTileCols) return nullptr;
  auto conv = PackConv(filter);
  return conv->name({}).find("amx") != std::string::npos ? std::move(conv) : nullptr;
}

}  // namespace requant::kernel::onednn

#endif
