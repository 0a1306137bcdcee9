#include "interop/onnx/file/wire_limits.h"

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <climits>

#include "format/file/input_file.h"
#include "format/file/limits.h"

namespace requant::onnx {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::io::CodedInputStream;

enum WireType : uint32_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

class Skimmer {
 public:
  Skimmer(CodedInputStream& stream, const Descriptor& model)
      : stream_(stream),
        graph_(model.FindFieldByName("graph")->message_type()),
        node_(graph_->FindFieldByName("node")->message_type()) {}

  /// Up to the stream's limit. `graphs` counts those around the message.
  bool SkimMessage(const Descriptor& type, int graphs) {
    if (&type == graph_) CheckSubgraphDepth(graphs++);
    if (&type == node_ && ++nodes_ > kMostNodes) {
      Fail(ErrorKind::kUnsupported, "it has more than {} nodes, which is the limit", kMostNodes);
    }
    while (stream_.BytesUntilLimit() > 0) {
      const uint32_t tag = stream_.ReadTag();
      const auto* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
      const auto wire_type = static_cast<WireType>(tag & 7);
      if (field == nullptr || wire_type == kDelimited) CountEntry();
      const Descriptor* inner = field != nullptr ? field->message_type() : nullptr;
      if (tag == 0 || !SkimValue(wire_type, inner, graphs)) return false;
    }
    return true;
  }

 private:
  void CountEntry() {
    constexpr int64_t kMost = 10'000'000;
    if (++entries_ > kMost) {
      Fail(ErrorKind::kUnsupported,
           "it has more than {} names, attributes and other entries, which is the limit", kMost);
    }
  }

  bool SkimValue(WireType wire_type, const Descriptor* type, int graphs) {
    if (wire_type == kFixed32 || wire_type == kFixed64) {
      return stream_.Skip(wire_type == kFixed32 ? 4 : 8);
    }
    uint64_t number = 0;
    if (!stream_.ReadVarint64(&number)) return false;
    if (wire_type != kDelimited) return wire_type == kVarint;
    if (number > static_cast<uint64_t>(stream_.BytesUntilLimit())) return false;
    const auto length = static_cast<int>(number);
    if (type == nullptr) return stream_.Skip(length);
    const auto [limit, depth_left] = stream_.IncrementRecursionDepthAndPushLimit(length);
    if (depth_left < 0 || !SkimMessage(*type, graphs)) return false;
    stream_.PopLimit(limit);
    stream_.DecrementRecursionDepth();
    return true;
  }

  CodedInputStream& stream_;
  const Descriptor* graph_;
  const Descriptor* node_;
  int64_t nodes_ = 0;
  int64_t entries_ = 0;
};

}  // namespace

void CheckSubgraphDepth(int depth) {
  if (depth > kDeepestSubgraph) {
    Fail(ErrorKind::kUnsupported, "its subgraphs nest more than {} levels deep, which is the limit",
         kDeepestSubgraph);
  }
}

bool SkimFile(const std::string& path, const Descriptor& model) {
  const uint64_t size = InputFile(path).remaining();
  if (size >= INT_MAX) {
    Fail(ErrorKind::kUnsupported,
         "an ONNX file must be under 2 GiB. Save the model with its weights as external data");
  }
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return false;
  google::protobuf::io::FileInputStream file(descriptor);
  file.SetCloseOnDelete(true);
  CodedInputStream stream(&file);
  stream.PushLimit(static_cast<int>(size));
  return Skimmer(stream, model).SkimMessage(model, 0);
}

}  // namespace requant::onnx
