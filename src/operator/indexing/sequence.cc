// Operators on a batch of sequences, each of its own length.

#include "operator/indexing/rows.h"

namespace requant {
namespace {

struct SequenceParam : dmlc::Parameter<SequenceParam> {
  bool use_sequence_length;
  int axis;

  DMLC_DECLARE_PARAMETER(SequenceParam) {
    DMLC_DECLARE_FIELD(use_sequence_length)
        .set_default(false)
        .describe("A second input holds the lengths. Otherwise all sequences are whole.");
    DMLC_DECLARE_FIELD(axis).set_default(0).set_range(0, 1).describe(
        "The axis of time. The other of the first two is the batch's.");
  }
};
REQUANT_REGISTER_PARAMETER(SequenceParam);

struct MaskValueParam : dmlc::Parameter<MaskValueParam> {
  std::optional<float> value;

  DMLC_DECLARE_PARAMETER(MaskValueParam) {
    DMLC_DECLARE_FIELD(value).set_default(0.0F).describe("What stands past a sequence's end.");
  }
};
REQUANT_REGISTER_PARAMETER(MaskValueParam);

/// The first input as a grid of rows, one for each time and sample.
class Sequences {
 public:
  explicit Sequences(const OpCall& call) : pieces_(call.scratch) {
    const auto& param = call.node.param<SequenceParam>();
    const Shape& data = call.in[0].shape();
    const Shape strides = call.in[0].strides();
    steps = data[param.axis];
    samples = data[1 - param.axis];
    row_length = strides[1];
    time_stride = strides[param.axis];
    sample_stride_ = strides[1 - param.axis];
    lengths = pieces_.Take<int64_t>(samples);
    std::fill_n(lengths, samples, steps);
    if (param.use_sequence_length) ReadIndices(call);
  }

  static size_t ScratchBytes(const OpCall& call) {
    const Shape& data = call.in[0].shape();
    return ScratchPieces::BytesFor<int64_t>(std::max(data[0], data[1])) +
           ScratchPieces::BytesFor<int64_t>(data.size(0, 2));
  }

  int64_t Offset(int64_t time, int64_t sample) const {
    return time * time_stride + sample * sample_stride_;
  }
  int64_t CheckedLength(int64_t sample, int64_t least) const {
    if (lengths[sample] < least || lengths[sample] > steps) {
      Fail("a sequence's length is {}, but must be {} to {}", lengths[sample], least, steps);
    }
    return lengths[sample];
  }
  /// Room for the offset of each row.
  int64_t* TakeOffsets() { return pieces_.Take<int64_t>(steps * samples); }

  int64_t steps;
  int64_t samples;
  int64_t row_length;
  int64_t time_stride;
  int64_t* lengths;

 private:
  ScratchPieces pieces_;
  int64_t sample_stride_;
};

Shapes SequenceShape(const Node& node, InputShapes& in) {
  const auto& param = node.param<SequenceParam>();
  if (in.symbolic(0).rank() < 2)
    Fail("data is {}, but needs an axis of time and one of samples", in.symbolic(0));
  if (param.use_sequence_length) in.Expect(1, {in.symbolic(0)[1 - param.axis]});
  return {in.symbolic(0)};
}

void SequenceMask(const OpCall& call) {
  const Tensor& out = call.out[0];
  const Sequences all(call);
  uint64_t element = 0;
  Fill(Tensor::View(&element, out.dtype(), {}),
       call.node.param<MaskValueParam>().value.value_or(0));
  Copy(call.in[0], out);
  for (int64_t sample = 0; sample < all.samples; ++sample) {
    const int64_t length = std::clamp<int64_t>(all.lengths[sample], 0, all.steps);
    CopyStrided({all.steps - length, all.row_length}, SizeOf(out.dtype()), {&element, {0, 0}},
                {ElementAt(out, all.Offset(length, sample)), {all.time_stride, 1}});
  }
}

void SequenceLast(const OpCall& call) {
  const Sequences all(call);
  for (int64_t sample = 0; sample < all.samples; ++sample) {
    all.lengths[sample] = all.Offset(all.CheckedLength(sample, 1) - 1, sample);
  }
  GatherRows(call.in[0], {all.lengths, all.samples, all.row_length}, call.out[0]);
}

void SequenceReverse(const OpCall& call) {
  if (call.out[0].size() == 0) return;
  Sequences all(call);
  int64_t* offsets = all.TakeOffsets();
  for (int64_t sample = 0; sample < all.samples; ++sample) {
    const int64_t length = all.CheckedLength(sample, 0);
    for (int64_t time = 0; time < all.steps; ++time) {
      offsets[all.Offset(time, sample) / all.row_length] =
          all.Offset(time < length ? length - 1 - time : time, sample);
    }
  }
  GatherRows(call.in[0], {offsets, all.steps * all.samples, all.row_length}, call.out[0]);
}

void OnSequences(Op& op) {
  op.params<SequenceParam>()
      .inputs({"data", "sequence_length"},
              [](const Node& node) {
                return node.param<SequenceParam>().use_sequence_length
                           ? Names{"data", "sequence_length"}
                           : Names{"data"};
              })
      .family(Indexes)
      .set_attr<FInferShape>(SequenceShape)
      .set_attr<FResourceRequest>(Sequences::ScratchBytes);
}

}  // namespace

REQUANT_REGISTER_OP(SequenceMask)
    .describe("Overwrites what lies past the end of each sequence.")
    .alias({"_npx_sequence_mask"})
    .family(OnSequences)
    .params<MaskValueParam>()
    .set_attr<FInPlace>(FirstInput)
    .set_attr<FCompute>(SequenceMask);

REQUANT_REGISTER_OP(SequenceLast)
    .describe("The last step of each sequence.")
    .alias({"_npx_sequence_last"})
    .family(OnSequences)
    .set_attr<FInferShape>([](const Node& node, InputShapes& in) {
      return Shapes{Without(SequenceShape(node, in)[0], node.param<SequenceParam>().axis)};
    })
    .set_attr<FCompute>(SequenceLast);

REQUANT_REGISTER_OP(SequenceReverse)
    .describe("Reverses each sequence. What lies past its end stays.")
    .alias({"_npx_sequence_reverse"})
    .family(OnSequences)
    .set_attr<FCompute>(SequenceReverse);

}  // namespace requant
