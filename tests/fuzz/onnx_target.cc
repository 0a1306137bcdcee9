// ONNX files, changed field by field so that they get past protobuf's parser.

#include <google/protobuf/stubs/logging.h>

#include <map>

#include "fuzz/onnx_seeds.h"
#include "fuzz/target.h"

namespace requant::fuzz {
namespace {

namespace pb = ::onnx;
using Field = google::protobuf::FieldDescriptor;
using google::protobuf::Message;

/// One value of a field. `index` is -1 unless the field is a list.
struct Place {
  Message* message;
  const Field* field;
  int index;

  const google::protobuf::Reflection& access() const { return *message->GetReflection(); }
  bool Holds(Field::CppType type) const { return field->cpp_type() == type; }
  Message* child() const {
    return index < 0 ? access().MutableMessage(message, field)
                     : access().MutableRepeatedMessage(message, field, index);
  }
  std::string text() const {
    return index < 0 ? access().GetString(*message, field)
                     : access().GetRepeatedString(*message, field, index);
  }
};

void Collect(Message& message, std::vector<Place>& places) {
  std::vector<const Field*> fields;
  message.GetReflection()->ListFields(message, &fields);
  for (const Field* field : fields) {
    const int count = field->is_repeated() ? message.GetReflection()->FieldSize(message, field) : 1;
    // The many elements of a weight would crowd out all else.
    const bool is_elements = field->is_packed() && count > 8;
    for (int index = 0; index < (is_elements ? 1 : count); ++index) {
      const Place place{&message, field, field->is_repeated() ? index : -1};
      places.push_back(place);
      if (place.Holds(Field::CPPTYPE_MESSAGE)) Collect(*place.child(), places);
    }
  }
}

/// What the seeds hold in each field.
const std::map<const Field*, std::vector<Place>>& Examples() {
  static std::vector<pb::ModelProto> seeds = OnnxSeeds();
  static const auto examples = [] {
    std::vector<Place> places;
    for (pb::ModelProto& seed : seeds) Collect(seed, places);
    std::map<const Field*, std::vector<Place>> by_field;
    for (const Place& place : places) by_field[place.field].push_back(place);
    return by_field;
  }();
  return examples;
}

/// Sets a place, or appends to its list.
void Fill(const Place& place, bool appends, Dice& dice) {
  using Access = google::protobuf::Reflection;
  const auto put = [&](auto set, auto set_at, auto add, const auto& value) {
    const Access& access = place.access();
    if (place.index < 0) return (access.*set)(place.message, place.field, value);
    if (appends) return (access.*add)(place.message, place.field, value);
    (access.*set_at)(place.message, place.field, place.index, value);
  };
  const auto found = Examples().find(place.field);
  const Place& example = found != Examples().end() ? dice.Pick(found->second) : place;
  if (place.Holds(Field::CPPTYPE_INT64)) {
    put(&Access::SetInt64, &Access::SetRepeatedInt64, &Access::AddInt64, dice.Integer());
  } else if (place.Holds(Field::CPPTYPE_INT32)) {
    const auto value = static_cast<int32_t>(dice.OneIn(2) ? dice.Below(18) : dice.Integer());
    put(&Access::SetInt32, &Access::SetRepeatedInt32, &Access::AddInt32, value);
  } else if (place.Holds(Field::CPPTYPE_FLOAT)) {
    put(&Access::SetFloat, &Access::SetRepeatedFloat, &Access::AddFloat, dice.Real());
  } else if (place.Holds(Field::CPPTYPE_STRING)) {
    put(&Access::SetString, &Access::SetRepeatedString, &Access::AddString, example.text());
  } else if (place.Holds(Field::CPPTYPE_MESSAGE) && place.index >= 0 && appends) {
    const Message& source = *example.child();
    place.access().AddMessage(place.message, place.field)->CopyFrom(source);
  }
}

void Remove(const Place& place) {
  if (place.index < 0) return place.access().ClearField(place.message, place.field);
  const int last = place.access().FieldSize(*place.message, place.field) - 1;
  place.access().SwapElements(place.message, place.field, place.index, last);
  place.access().RemoveLast(place.message, place.field);
}

/// What reads only constants is computed while the model loads.
void MakeLastInputConstant(pb::GraphProto& graph) {
  const pb::ValueInfoProto& input = *graph.input().rbegin();
  pb::TensorProto& tensor = *graph.add_initializer();
  tensor.set_name(input.name());
  tensor.set_data_type(input.type().tensor_type().elem_type());
  for (const auto& extent : input.type().tensor_type().shape().dim()) {
    tensor.add_dims(extent.dim_value());
  }
  FitElements(tensor);
  graph.mutable_input()->RemoveLast();
}

std::optional<std::string> Mutate(const std::string& bytes, Dice& dice) {
  const google::protobuf::LogSilencer quiet;
  pb::ModelProto model;
  std::vector<Place> places;
  if (model.ParseFromString(bytes)) Collect(model, places);
  if (places.empty()) return std::nullopt;
  if (model.graph().input_size() > 0 && dice.OneIn(12)) {
    MakeLastInputConstant(*model.mutable_graph());
    return model.SerializeAsString();
  }
  // Most changes of a name only cut the graph apart, so numbers get more turns.
  Place place = dice.Pick(places);
  for (int turn = 0; turn < 3; ++turn) {
    if (place.Holds(Field::CPPTYPE_INT64) || place.Holds(Field::CPPTYPE_FLOAT)) break;
    place = dice.Pick(places);
  }
  dice.OneIn(8) ? Remove(place)
                : Fill(place, place.Holds(Field::CPPTYPE_MESSAGE) || dice.OneIn(8), dice);
  if (place.message->GetDescriptor() == pb::TensorProto::descriptor() && !dice.OneIn(8)) {
    FitElements(static_cast<pb::TensorProto&>(*place.message));
  }
  return model.SerializeAsString();
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const pb::ModelProto& seed : OnnxSeeds()) seeds.push_back(seed.SerializeAsString());
  return seeds;
}

void Read(const std::string& bytes) { Exercise(Load(Store("x.onnx", bytes))); }

const Registration kOnnx({"onnx", Read, Seeds, Mutate});

}  // namespace
}  // namespace requant::fuzz
