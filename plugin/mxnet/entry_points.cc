// The C functions that MXNet looks up in an extension library, in version 11 of its interface.
// MXNet only hands our callbacks back to us, so each is simply the address of an Operator or a
// Pass.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "backend.h"
#include "core/dtype.h"
#include "graph/inference/inference.h"
#include "operators.h"
#include "requant/plugin/format.h"

namespace requant::mxnet {
namespace {

using Texts = const char* const*;
using NewArray = void (*)(const void* context, const int64_t* extents, int rank, const char* device,
                          int device_id, int dtype, const char* name, int is_argument, void** data);

struct Pass {
  const char* name;
  Reply (*run)(const Request&);
};

constexpr std::array<Pass, 3> kPasses{
    {{"requant", QuantizeParts}, {"requant_model", WrapModel}, {"requant_parts", ExposeParts}}};

/// A node, for one set of shapes.
struct State {
  /// MXNet reads two flags after the place of a vtable pointer, and warns unless one is set.
  const void* no_vtable = nullptr;
  std::array<bool, 2> flags = {true, true};

  Forward forward;
  /// The shapes that come with each run may dangle, where MXNet had to convert several inputs.
  Shapes input_shapes;
};

/// Each of an array of arguments is about one tensor.
struct TensorList {
  int count;
  void* const* data;
  const int* dtypes;
  const int64_t* const* extents;
  const int* ranks;

  Tensor At(int index) const {
    return At(index, Shape(extents[index], extents[index] + ranks[index]));
  }
  Tensor At(int index, const Shape& shape) const {
    return Tensor::View(data[index], DTypeFromFlag(dtypes[index]).value(), shape);
  }
};

int loads = 0;
size_t first_new_operator = 0;
thread_local std::string last_error;

std::vector<std::unique_ptr<Operator>>& Operators() {
  static auto& operators = *new std::vector<std::unique_ptr<Operator>>;
  return operators;
}

/// A plugin of requant's may have brought some since the last load.
void FindNewOperators() {
  auto& known = Operators();
  first_new_operator = known.size();
  for (std::unique_ptr<Operator>& op : OperatorsForMxnet()) {
    const auto has_its_name = [&](const auto& other) { return other->name() == op->name(); };
    if (std::none_of(known.begin(), known.end(), has_its_name)) known.push_back(std::move(op));
  }
}

/// Returns MXNet's status. It asks for the message next, and raises it in Python.
template <class Work>
int Guarded(const Work& work) noexcept {
  last_error.clear();
  try {
    work();
  } catch (const std::exception& error) {
    last_error = Format("requant: {}", error.what());
  } catch (const UnknownValue&) {
    last_error =
        "requant: the result's shape depends on an input's values, which MXNet cannot infer";
  }
  return last_error.empty() ? 1 : 0;
}

Attrs AttrsFrom(Texts keys, Texts values, int count) {
  Attrs attrs;
  for (int index = 0; index < count; ++index) attrs[keys[index]] = values[index];
  return attrs;
}

Shapes ShapesFrom(const uint32_t* const* extents, const int* ranks, int count) {
  Shapes shapes(count);
  for (int index = 0; index < count; ++index) {
    for (int axis = 0; axis < ranks[index]; ++axis) {
      shapes[index].push_back(static_cast<int32_t>(extents[index][axis]));
    }
    if (ranks[index] < 0 || shapes[index].has_open_extent()) {
      Fail("the shape of input {} is unknown. Give each variable its shape", index);
    }
  }
  return shapes;
}

/// MXNet frees it with _opCallFree.
template <class T>
T* Allocate(size_t count) {
  void* memory = std::calloc(count + 1, sizeof(T));
  if (memory == nullptr) throw std::bad_alloc();
  return static_cast<T*>(memory);
}

void ExportShapes(const Shapes& shapes, uint32_t*** extents, int** ranks) {
  *extents = Allocate<uint32_t*>(shapes.size());
  *ranks = Allocate<int>(shapes.size());
  for (size_t index = 0; index < shapes.size(); ++index) {
    (*ranks)[index] = shapes[index].rank();
    (*extents)[index] = Allocate<uint32_t>(shapes[index].rank());
    std::copy(shapes[index].begin(), shapes[index].end(), (*extents)[index]);
  }
}

Arrays ArraysFrom(Texts names, Texts devices, const TensorList& tensors) {
  Arrays arrays;
  for (int index = 0; index < tensors.count; ++index) {
    if (std::strcmp(devices[index], "cpu") != 0) {
      Fail("'{}' is on a GPU. Copy the parameters to mx.cpu()", names[index]);
    }
    arrays[names[index]] = tensors.At(index);
  }
  return arrays;
}

/// MXNet shows a pass its arrays while its engine may still be writing them.
void WaitForMxnet(const void* function_in_mxnet) {
  Dl_info library{};
  dladdr(function_in_mxnet, &library);
  const std::unique_ptr<void, int (*)(void*)> handle(
      dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD), dlclose);
  const auto wait = reinterpret_cast<int (*)()>(dlsym(handle.get(), "MXNDArrayWaitAll"));
  if (wait == nullptr || wait() != 0) {
    Fail("MXNet could not finish its earlier work. Call mx.nd.waitall() first, to see why");
  }
}

void RunForward(State& state, const TensorList& in, const TensorList& out) {
  std::vector<Tensor> inputs;
  inputs.reserve(in.count);
  for (int index = 0; index < in.count; ++index)
    inputs.push_back(in.At(index, state.input_shapes.at(index)));
  const std::vector<Tensor> results = state.forward(inputs);
  for (int index = 0; index < out.count; ++index) {
    const Tensor output = out.At(index);
    const Tensor result = results.at(index).As(Layout::kRowMajor).As(output.dtype());
    // Outside its NumPy mode, MXNet gives a scalar the shape [1].
    if (result.shape() != output.shape() && (result.size() != 1 || output.size() != 1)) {
      Fail(
          "output {} is {}, but MXNet expects {}. Load the parameters that were saved with the "
          "symbol",
          index, result.shape(), output.shape());
    }
    std::memcpy(output.raw(), result.raw(), output.bytes());
  }
}

}  // namespace

extern "C" {

int _opVersion() { return 11; }

int initialize(int /*mxnet_version*/) {
  ++loads;
  return Guarded(FindNewOperators);
}

int _msgSize() { return last_error.empty() ? 0 : 1; }
void _msgGet(int /*index*/, const char** message) { *message = last_error.c_str(); }
void _opCallFree(void* memory) { std::free(memory); }

// MXNet refuses to register a name again and again, so a later load adds only what is new.
int _opRegSize() { return static_cast<int>(Operators().size() - first_new_operator); }
int _passRegSize() { return loads == 1 ? static_cast<int>(kPasses.size()) : 0; }

void _opRegGet(int index, const char** name, int* is_subgraph, Texts* /*forward_devices*/,
               void* /*forwards*/, int* forward_count, Texts* /*backward_devices*/,
               void* /*backwards*/, int* backward_count, Texts* state_devices,
               const Operator* const** state_makers, int* state_count, const Operator** parse,
               const Operator** infer_type, const Operator** /*infer_storage*/,
               const Operator** infer_shape, const Operator** /*mutate*/) {
  static constexpr const char* kDevice = "cpu";
  static const Operator* op = nullptr;  // MXNet has copied it before it asks for the next.
  op = Operators()[first_new_operator + index].get();
  *name = op->name().c_str();
  *is_subgraph = op->HasSubgraph() ? 1 : 0;
  *forward_count = *backward_count = 0;
  *state_devices = &kDevice;
  *state_makers = &op;
  *state_count = 1;
  *parse = *infer_type = *infer_shape = op;
}

int _opCallParseAttrs(const Operator* op, Texts keys, Texts values, int count, int* inputs,
                      int* outputs) {
  return Guarded([&] {
    const Operator::Counts counts = op->CountsOf(AttrsFrom(keys, values, count));
    *inputs = counts.inputs;
    *outputs = counts.outputs;
  });
}

int _opCallInferType(const Operator* op, Texts keys, Texts values, int count, int* in_flags,
                     int inputs, int* out_flags, int outputs) {
  return Guarded([&] {
    std::vector<std::optional<DType>> in(inputs);
    std::transform(in_flags, in_flags + inputs, in.begin(), DTypeFromFlag);
    const DTypes out = op->OutputTypes(AttrsFrom(keys, values, count), in);
    for (int index = 0; index < inputs; ++index)
      in_flags[index] = static_cast<int>(in[index].value_or(DType::kFloat32));
    for (int index = 0; index < outputs; ++index)
      out_flags[index] = static_cast<int>(out.at(index));
  });
}

int _opCallInferShape(const Operator* op, Texts keys, Texts values, int count,
                      const uint32_t* const* extents, const int* ranks, int inputs,
                      uint32_t*** in_extents, int** in_ranks, uint32_t*** out_extents,
                      int** out_ranks, int outputs) {
  return Guarded([&] {
    const Shapes given = ShapesFrom(extents, ranks, inputs);
    const Shapes out = op->OutputShapes(AttrsFrom(keys, values, count), given);
    if (out.size() != static_cast<size_t>(outputs)) {
      Fail("the node gives {} outputs, but MXNet expects {}", out.size(), outputs);
    }
    ExportShapes(out, out_extents, out_ranks);
    ExportShapes(given, in_extents, in_ranks);
  });
}

int _opCallCreateOpState(const Operator* op, Texts keys, Texts values, int count,
                         const char* /*device*/, int /*device_id*/, const uint32_t* const* extents,
                         const int* ranks, int inputs, const int* /*dtypes*/, State** state) {
  return Guarded([&] {
    auto made = std::make_unique<State>();
    made->forward = op->ForwardOf(AttrsFrom(keys, values, count));
    made->input_shapes = ShapesFrom(extents, ranks, inputs);
    *state = made.release();
  });
}

void _opCallDestroyOpState(State* state) { delete state; }

/// The further arguments are about scratch memory, sparse arrays and random numbers.
int _opCallFStatefulCompute(int is_forward, State* state, const int64_t* const* in_extents,
                            const int* in_ranks, void* const* in_data, const int* in_dtypes,
                            const size_t* /*versions*/, Texts /*devices*/,
                            const int* /*device_ids*/, int inputs,
                            const int64_t* const* out_extents, const int* out_ranks,
                            void* const* out_data, const int* out_dtypes,
                            const size_t* /*versions*/, Texts /*devices*/,
                            const int* /*device_ids*/, int outputs) {
  return Guarded([&] {
    const TensorList out{outputs, out_data, out_dtypes, out_extents, out_ranks};
    if (is_forward != 0)
      return RunForward(*state, {inputs, in_data, in_dtypes, in_extents, in_ranks}, out);
    for (int index = 0; index < outputs; ++index)
      std::memset(out_data[index], 0, out.At(index).bytes());
  });
}

void _passRegGet(int index, const Pass** pass, const char** name) {
  *pass = &kPasses[index];
  *name = kPasses[index].name;
}

int _passCallGraphPass(const Pass* pass, const char* symbol, char** new_symbol, Texts keys,
                       Texts values, int count, const char* /*name*/, Texts arg_names, int args,
                       void* const* arg_data, const int64_t* const* arg_extents,
                       const int* arg_ranks, const int* arg_dtypes, const size_t* /*versions*/,
                       Texts arg_devices, const int* /*device_ids*/, Texts aux_names, int auxes,
                       void* const* aux_data, const int64_t* const* aux_extents,
                       const int* aux_ranks, const int* aux_dtypes, const size_t* /*versions*/,
                       Texts aux_devices, const int* /*device_ids*/, NewArray new_array,
                       const void* context) {
  return Guarded([&] {
    WaitForMxnet(reinterpret_cast<const void*>(new_array));
    const Reply reply = pass->run(
        {symbol, AttrsFrom(keys, values, count),
         ArraysFrom(arg_names, arg_devices, {args, arg_data, arg_dtypes, arg_extents, arg_ranks}),
         ArraysFrom(aux_names, aux_devices,
                    {auxes, aux_data, aux_dtypes, aux_extents, aux_ranks})});
    for (const auto& [name, bytes] : reply.arrays) {
      const auto size = static_cast<int64_t>(bytes.size());
      void* data = nullptr;
      new_array(context, &size, 1, "cpu", 0, static_cast<int>(DType::kUint8), name.c_str(), 1,
                &data);
      bytes.copy(static_cast<char*>(data), bytes.size());
    }
    const std::string text = SymbolText(reply.symbol);
    *new_symbol = Allocate<char>(text.size());
    text.copy(*new_symbol, text.size());
  });
}

// MXNet's partitioners leave the float weights in place, so the backend is a pass. MXNet looks the
// following up all the same, but calls only the first.
int _partRegSize() { return 0; }
void _partRegGetCount() {}
void _partRegGet() {}
void _partCallSupportedOps() {}
void _partCallCreateSelector() {}
void _partCallSelect() {}
void _partCallSelectInput() {}
void _partCallSelectOutput() {}
void _partCallFilter() {}
void _partCallReset() {}
void _partCallReviewSubgraph() {}
void _opCallInferSType() {}
void _opCallFCompute() {}
void _opCallMutateInputs() {}

}  // extern "C"

}  // namespace requant::mxnet
