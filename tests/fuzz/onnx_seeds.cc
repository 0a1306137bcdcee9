// A seed is a line of nodes, split by ";". A node is its operator, and then words:
//
//   f2x3       an input of the model: f is float32, l int64, i int32, u uint8, s int8 and b bool
//   L2:1,-1    an initializer, with values that repeat
//   $0, -      the first result of the line; an input that is left out
//   >2         two results
//   a=1        an attribute. 1.0 is a float, "1," and "1.0," are lists, and all else is text
//   @11        the model's opset

#include "fuzz/onnx_seeds.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "requant/onnx.h"
#include "requant/plugin/format.h"

namespace requant::fuzz {
namespace {

namespace pb = ::onnx;

const char* const kLines[] = {
    "Conv f1x2x4x4 F2x1x3x3 F2 group=2 pads=1,0,1,2 strides=2,1 dilations=1,1; Add $0 F2x1x1",
    "Conv f1x2x5 F2x2x2 auto_pad=SAME_LOWER; BatchNormalization $0 F2 F2 F2 F2; Relu $1",
    "ConvTranspose f1x2x3x3 F2x1x2x2 strides=2,2 output_padding=1,1 auto_pad=SAME_UPPER",
    "ConvTranspose f1x2x3 F2x1x2 strides=2, output_shape=7,",
    "MaxPool f1x1x4x4 kernel_shape=2,2 strides=2,2 ceil_mode=1 pads=0,0,1,1 dilations=1,2",
    "AveragePool f1x1x4x4 kernel_shape=3,3 count_include_pad=1; GlobalAveragePool $0",
    "LpPool f1x1x4 kernel_shape=2, p=3; GlobalLpPool $0; GlobalMaxPool $1",
    "Gemm f2x3 F4x3 F4 transB=1 transA=0 alpha=1.0 beta=2.0; MatMul $0 F4x2; Add $1 F2",
    "Einsum f2x3x4 f2x4x2 equation=bij,bjk->bik; Einsum $0 equation=...ij->...ji",
    "BatchNormalization f2x2x3 F2 F2 F2 F2 training_mode=1 >3",
    "InstanceNormalization f1x2x3 F2 F2; GroupNormalization $0 F2 F2 num_groups=1",
    "LayerNormalization f2x3 F3 F3 axis=1 epsilon=0.1; RMSNormalization $0 F3 axis=-1",
    "LRN f1x3x2x2 size=3; MeanVarianceNormalization $0 axes=0,2; LpNormalization $1 p=1 axis=1",
    "Softmax f2x3x2 axis=1 @11; Hardmax $0 axis=1; PRelu $1 F3x1",
    "Concat f2x3 F2x1 axis=1; Split $0 L2:1,3 axis=1 >2",
    "Split f5x2 num_outputs=2 >2",
    "Slice f4x5 L2:0,1 L2:3,-1 L2:0,-1 L2:1,2; Slice $0 L1:-1 L1:-9 L1:0 L1:-1",
    "Pad f2x3 L4:1,0,0,2 F:5 mode=constant; Pad $0 L2:1,1 - L1:1 mode=reflect",
    "CenterCropPad f3x4 L1:6 axes=1,",
    "Shape f2x3 start=0 end=2; ConstantOfShape $0; Expand $1 L3:2,1,1; Size $2",
    "Reshape f2x3 L2:0,-1 allowzero=0; Unsqueeze $0 L2:0,-1; Squeeze $1 L1:0; Flatten $2 axis=2",
    "Transpose f2x3 perm=1,0; Tile $0 L2:2,1; EyeLike $1 k=1 dtype=6",
    "Range L:0 L:5 L:2; OneHot $0 L:6 F2:0,1 axis=0",
    "Range F:0 F:5 F:2; CumSum $0 L:0 exclusive=1 reverse=0",
    "SpaceToDepth f1x1x4x4 blocksize=2; DepthToSpace $0 blocksize=2 mode=CRD",
    "Col2Im f1x4x4 L2:3,3 L2:2,2 strides=1,1 dilations=1,1 pads=0,0,0,0",
    "Gather F4x3 l2 axis=0; GatherElements $0 L2x1:1 axis=1; GatherND $1 L2x1:0 batch_dims=1",
    "ScatterElements f3x3 L1x3 f1x3 axis=0 reduction=add; ScatterND $0 L1x1 f1x3",
    "Trilu f3x3 L:1 upper=0; ReverseSequence $0 L3:1,2,3 time_axis=0 batch_axis=1",
    "NonZero F2x3; Compress $0 B2:1,0 axis=0",
    "ReduceSum f2x3x2 L1:1 keepdims=0 noop_with_empty_axes=0; ArgMax $0 axis=1 select_last_index=1",
    "ReduceMean f1x2x3x3 axes=2,3 @13; TopK $0 L1:1 axis=1 largest=0 >2",
    "Resize f1x1x2x2 - F4:1,1,2,2 mode=cubic antialias=1 exclude_outside=1 cubic_coeff_a=-0.5",
    ("Resize f2x3 F2:0,1 - L1:5 axes=1, mode=linear "
     "coordinate_transformation_mode=tf_crop_and_resize"),
    "Upsample f1x1x2x2 scales=1.0,1.0,2.0,2.0 mode=nearest @7",
    "NonMaxSuppression F1x2x4 F1x1x2 L1:2 F1 F1:0 center_point_box=1",
    ("RoiAlign f1x1x4x4 F1x4:0,0,2,3 L1:0 output_height=2 sampling_ratio=2 spatial_scale=1.0 "
     "mode=avg"),
    "MaxRoiPool f1x1x4x4 F1x5:0,0,0,2,3 pooled_shape=2,2 spatial_scale=1.0",
    "AffineGrid f1x2x3 L4:1,1,2,2; GridSample f1x1x3x3 $0 mode=cubic padding_mode=reflection",
    "DeformConv f1x1x3x3 F1x1x2x2 f1x8x2x2 F1 f1x4x2x2 offset_group=1 pads=0,0,0,0 strides=1,1",
    "LSTM f2x1x3 F1x8x3 F1x8x2 F1x16 I1:2 f1x1x2 f1x1x2 F1x6 clip=1.0 layout=0 >3",
    "GRU f2x1x3 F2x6x3 F2x6x2 direction=bidirectional linear_before_reset=1 >2",
    "RNN f2x1x3 F1x2x3 F1x2x2 direction=reverse activation_alpha=1.0,",
    "Attention f1x2x4 f1x3x4 f1x3x4 b2x3 q_num_heads=2 kv_num_heads=2 is_causal=1 softcap=2.0",
    "SplitToSequence f4x2 L2:1,3 axis=0; SequenceErase $0 L:0; ConcatFromSequence $1 axis=0",
    "SplitToSequence f4x2 L:2 keepdims=1; SequenceAt $0 L:1",
    "SequenceEmpty; SequenceInsert $0 f2 L:0; SequenceLength $1",
    "Constant value_ints=1,2; Cast $0 to=1; Clip $1 F:0 F:1; Dropout $2 F:0 B:0 >2",
    "Where b2 l2 L:1; Mod $0 L:2 fmod=0; Pow $1 F:2; BitShift u2 U:1 direction=LEFT",
    ("QuantizeLinear f1x2x3x3 F:2 U:1; DequantizeLinear $0 F:2 U:1;"
     "DequantizeLinear S2x2x1x1 F2:1 S2:0 axis=0; Conv $1 $2 F2; Relu $3; QuantizeLinear $4 F:2 "
     "U:0"),
    "DequantizeLinear S4x2 F2x2 S2x2 axis=0 block_size=2; MatMul f1x4 $0",
    ("DynamicQuantizeLinear f2x3 >3; MatMulInteger $0 S3x2 $2 S:0; Cast $3 to=1; Mul $1 F:2; Mul "
     "$4 "
     "$5"),
    "QLinearConv u1x1x3x3 F:1 U:1 U2x1x2x2 F2:1 U2:200 F:1 U:0 I2",
    "QLinearMatMul u2x3 F:1 U:1 S3x2 F:1 S:0 F:1 U:0",
    "ConvInteger u1x1x3x3 U1x1x2x2 U:1 U:1",
    "com.microsoft.QGemm u2x3 F:1 U:1 S3x2 F:1 S:0 I2 F:1 U:0",
    "com.microsoft.QLinearAdd u2 F:1 U:1 u2 F:1 U:1 F:2 U:0",
    "com.microsoft.QLinearConcat F:1 U:0 u2 F:1 U:1 u2 F:2 U:0 axis=0",
    "com.microsoft.QLinearSoftmax u2x2x2 F:1 U:1 F:1 U:0 axis=1 opset=11",
    "com.microsoft.QLinearAveragePool u1x1x3 F:1 U:1 F:1 U:0 kernel_shape=2,",
    "com.microsoft.DynamicQuantizeMatMul f2x3 S3x2 F:1 S:0 F2",
    "com.microsoft.DynamicQuantizeLSTM f2x1x3 S1x3x4 S1x1x4 - - - - - F1:1 S1:0 F1:1 S1:0",
    "com.microsoft.FusedConv f1x1x3 F1x1x2 activation=LeakyRelu activation_params=0.5,",
    "com.microsoft.SkipLayerNormalization f1x2x3 f1x2x3 F3 F3 F3",
};

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> pieces;
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream, piece, separator);) {
    if (!piece.empty()) pieces.push_back(piece);
  }
  return pieces;
}

void AddAttribute(pb::NodeProto& node, const std::string& name, const std::string& value) {
  pb::AttributeProto& attribute = *node.add_attribute();
  attribute.set_name(name);
  const bool is_real = value.find('.') != std::string::npos;
  if (value.find_first_not_of("0123456789-.,") != std::string::npos) {
    attribute.set_type(pb::AttributeProto::STRING);
    attribute.set_s(value);
  } else if (value.find(',') == std::string::npos) {
    attribute.set_type(is_real ? pb::AttributeProto::FLOAT : pb::AttributeProto::INT);
    is_real ? attribute.set_f(std::stof(value)) : attribute.set_i(std::stoll(value));
  } else {
    attribute.set_type(is_real ? pb::AttributeProto::FLOATS : pb::AttributeProto::INTS);
    for (const std::string& item : Split(value, ',')) {
      is_real ? attribute.add_floats(std::stof(item)) : attribute.add_ints(std::stoll(item));
    }
  }
}

void AddElement(pb::TensorProto& tensor, int value) {
  if (tensor.data_type() == pb::TensorProto::FLOAT) {
    tensor.add_float_data(static_cast<float>(value));
  } else if (tensor.data_type() == pb::TensorProto::INT64) {
    tensor.add_int64_data(value);
  } else {
    tensor.add_int32_data(value);
  }
}

/// Returns its name.
std::string AddVariable(pb::GraphProto& graph, const std::string& word) {
  constexpr std::string_view kTypeLetters = ".fus..il.b";  // At the places of ONNX's numbers.
  const auto type = static_cast<int>(kTypeLetters.find(static_cast<char>(std::tolower(word[0]))));
  const size_t colon = std::min(word.find(':'), word.size());
  const std::vector<std::string> extents = Split(word.substr(1, colon - 1), 'x');
  std::string name = Format("v{}", graph.input_size() + graph.initializer_size());
  if (std::islower(word[0]) != 0) {
    pb::ValueInfoProto& input = *graph.add_input();
    input.set_name(name);
    auto& declared = *input.mutable_type()->mutable_tensor_type();
    declared.set_elem_type(type);
    for (const std::string& extent : extents) {
      declared.mutable_shape()->add_dim()->set_dim_value(std::stoi(extent));
    }
    return name;
  }
  pb::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(name);
  tensor.set_data_type(type);
  for (const std::string& extent : extents) tensor.add_dims(std::stoi(extent));
  const std::string values = colon < word.size() ? word.substr(colon + 1) : "1,2,0";
  for (const std::string& value : Split(values, ',')) AddElement(tensor, std::stoi(value));
  FitElements(tensor);
  return name;
}

pb::ModelProto ModelOf(const std::string& line) {
  pb::ModelProto model;
  model.add_opset_import()->set_version(21);
  pb::GraphProto& graph = *model.mutable_graph();
  int results = 0;
  for (const std::string& text : Split(line, ';')) {
    const std::vector<std::string> words = Split(text, ' ');
    pb::NodeProto& node = *graph.add_node();
    const size_t dot = words[0].rfind('.');
    node.set_op_type(words[0].substr(dot + 1));
    if (dot != std::string::npos) node.set_domain(words[0].substr(0, dot));
    int outputs = 1;
    for (auto word = words.begin() + 1; word != words.end(); ++word) {
      if (const size_t equals = word->find('='); equals != std::string::npos) {
        AddAttribute(node, word->substr(0, equals), word->substr(equals + 1));
      } else if (word->front() == '>') {
        outputs = std::stoi(word->substr(1));
      } else if (word->front() == '@') {
        model.mutable_opset_import(0)->set_version(std::stoi(word->substr(1)));
      } else {
        node.add_input(*word == "-"           ? ""
                       : word->front() == '$' ? *word
                                              : AddVariable(graph, *word));
      }
    }
    while (node.output_size() < outputs) node.add_output(Format("${}", results++));
  }
  for (const std::string& name : graph.node().rbegin()->output())
    graph.add_output()->set_name(name);
  return model;
}

/// The nodes move into both branches of an If.
pb::ModelProto InBranches(pb::ModelProto model, const std::string& condition) {
  pb::GraphProto& graph = *model.mutable_graph();
  pb::GraphProto branch;
  branch.mutable_node()->Swap(graph.mutable_node());
  *branch.mutable_output() = graph.output();
  pb::NodeProto& choice = *graph.add_node();
  choice.set_op_type("If");
  choice.add_input(AddVariable(graph, condition));
  for (pb::ValueInfoProto& output : *graph.mutable_output()) {
    choice.add_output(output.mutable_name()->append(condition));
  }
  for (const char* name : {"then_branch", "else_branch"}) {
    pb::AttributeProto& attribute = *choice.add_attribute();
    attribute.set_name(name);
    attribute.set_type(pb::AttributeProto::GRAPH);
    *attribute.mutable_g() = branch;
  }
  return model;
}

/// The nodes move into a function. The first one's attributes come from the call.
pb::ModelProto InFunction(pb::ModelProto model) {
  pb::GraphProto& graph = *model.mutable_graph();
  pb::FunctionProto& function = *model.add_functions();
  function.set_name(Format("F{}", model.functions_size()));
  function.mutable_node()->Swap(graph.mutable_node());
  for (const auto& input : graph.input()) function.add_input(input.name());
  for (const auto& input : graph.initializer()) function.add_input(input.name());
  for (const auto& output : graph.output()) function.add_output(output.name());
  pb::NodeProto& call = *graph.add_node();
  call.set_op_type(function.name());
  *call.mutable_input() = function.input();
  *call.mutable_output() = function.output();
  *call.mutable_attribute() = function.node(0).attribute();
  for (pb::AttributeProto& attribute : *function.mutable_node(0)->mutable_attribute()) {
    attribute.set_ref_attr_name(attribute.name());
  }
  return model;
}

/// The first initializer's elements are the first bytes of the model's own file.
pb::ModelProto WithExternalData(pb::ModelProto model) {
  pb::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(0);
  tensor.set_data_location(pb::TensorProto::EXTERNAL);
  for (const auto& [key, value] : {std::pair{"location", "x.onnx"}, {"offset", "0"}}) {
    auto& entry = *tensor.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
  return model;
}

std::vector<pb::ModelProto> MakeSeeds() {
  std::vector<pb::ModelProto> seeds;
  std::set<std::string> words;
  for (const char* line : kLines) {
    seeds.push_back(ModelOf(line));
    for (const std::string& word : Split(line, ' ')) words.insert(word);
  }
  for (const std::string& op : ListOnnxOperators()) {
    if (words.count(op) != 0) continue;
    for (const char* inputs : {" f2x3", " f2x3 F3"}) seeds.push_back(ModelOf(op + inputs));
  }
  const pb::ModelProto layer = seeds[0];
  seeds.push_back(InBranches(InBranches(layer, "b1"), "B:1"));
  seeds.push_back(InFunction(InFunction(InBranches(layer, "b1"))));
  seeds.push_back(InFunction(layer));
  seeds.push_back(WithExternalData(layer));
  return seeds;
}

}  // namespace

const std::vector<pb::ModelProto>& OnnxSeeds() {
  static const std::vector<pb::ModelProto> seeds = MakeSeeds();
  return seeds;
}

void FitElements(pb::TensorProto& tensor) {
  constexpr int64_t kLargest = 512;
  int64_t size = 1;
  for (const int64_t extent : tensor.dims()) size *= std::clamp<int64_t>(extent, 0, kLargest / 4);
  if (tensor.dims_size() > 8 || size > kLargest) return;
  if (tensor.float_data_size() + tensor.int64_data_size() + tensor.int32_data_size() == 0) {
    AddElement(tensor, 1);
  }
  const auto fit = [&](auto& values) {
    const int period = values.size();
    if (period > size) values.Truncate(static_cast<int>(size));
    while (period > 0 && values.size() < size) values.Add(+values.Get(values.size() - period));
  };
  fit(*tensor.mutable_float_data());
  fit(*tensor.mutable_int64_data());
  fit(*tensor.mutable_int32_data());
}

}  // namespace requant::fuzz
