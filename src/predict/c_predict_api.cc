// From C's arguments and statuses to Predictor and back.

#include "requant/c_predict_api.h"

#include <cstring>
#include <exception>

#include "core/dtype.h"
#include "format/params/params.h"
#include "predictor.h"
#include "requant/plugin/format.h"

using requant::Fail;
using requant::Predictor;
using requant::Tensor;

namespace {

thread_local std::string last_error;

template <class Body>
int Status(const Body& body) {
  try {
    body();
    return 0;
  } catch (const std::exception& error) {
    last_error = error.what();
    return -1;
  }
}

template <class T>
T* NotNull(T* pointer, const char* what) {
  if (pointer == nullptr) Fail("a null pointer was given for {}", what);
  return pointer;
}

template <class T>
T& Result(T* pointer) {
  return *NotNull(pointer, "a result");
}

Predictor& PredictorOf(PredictorHandle handle) {
  return *static_cast<Predictor*>(NotNull(handle, "the predictor"));
}

std::string_view Bytes(const void* data, int size) {
  if (size < 0) Fail("the size of the parameter file is given as {}", size);
  return {static_cast<const char*>(NotNull(data, "the parameter file")), static_cast<size_t>(size)};
}

std::string NameAt(const char** names, uint32_t index) {
  return NotNull(NotNull(names, "the names")[index], "a name");
}

Predictor::Shapes ShapesOf(uint32_t count, const char** names, const uint32_t* starts,
                           const uint32_t* extents) {
  Predictor::Shapes shapes;
  for (uint32_t i = 0; i < count; ++i) {
    requant::Shape& shape = shapes[NameAt(names, i)] = {};
    for (uint32_t at = NotNull(starts, "the shapes")[i]; at < starts[i + 1]; ++at) {
      shape.push_back(NotNull(extents, "the shapes")[at]);
    }
  }
  return shapes;
}

Predictor Create(const char* symbol, const void* params, int params_size, int device_type,
                 const Predictor::Shapes& shapes, const Predictor::Types& types = {},
                 const std::vector<std::string>& outputs = {}) {
  // 3 and 5 are the CPU too, with pinned and with shared memory.
  if (device_type != 1 && device_type != 3 && device_type != 5) {
    Fail("device type {} was asked for, but requant has no GPU code. Pass 1, for the CPU",
         device_type);
  }
  return {{NotNull(symbol, "the symbol"), Bytes(params, params_size)}, shapes, types, outputs};
}

struct ListedArray {
  std::string name;
  Tensor values;
  std::vector<uint32_t> extents;
};
using ArrayList = std::vector<ListedArray>;

}  // namespace

const char* MXGetLastError() { return last_error.c_str(); }

int MXPredCreate(const char* symbol, const void* params, int params_size, int device_type,
                 int device_id, uint32_t input_count, const char** input_names,
                 const uint32_t* starts, const uint32_t* extents, PredictorHandle* out) {
  return MXPredCreatePartialOut(symbol, params, params_size, device_type, device_id, input_count,
                                input_names, starts, extents, 0, nullptr, out);
}

int MXPredCreateEx(const char* symbol, const void* params, int params_size, int device_type,
                   int /*device_id*/, uint32_t input_count, const char** input_names,
                   const uint32_t* starts, const uint32_t* extents, uint32_t type_count,
                   const char** typed_names, const int* types, PredictorHandle* out) {
  return Status([&] {
    PredictorHandle& handle = Result(out);
    Predictor::Types dtypes;
    for (uint32_t i = 0; i < type_count; ++i) {
      const auto dtype = requant::DTypeFromFlag(NotNull(types, "the types")[i]);
      if (!dtype) Fail("{} is not the number of a type", types[i]);
      dtypes[NameAt(typed_names, i)] = *dtype;
    }
    handle = new Predictor(Create(symbol, params, params_size, device_type,
                                  ShapesOf(input_count, input_names, starts, extents), dtypes));
  });
}

int MXPredCreatePartialOut(const char* symbol, const void* params, int params_size, int device_type,
                           int /*device_id*/, uint32_t input_count, const char** input_names,
                           const uint32_t* starts, const uint32_t* extents, uint32_t output_count,
                           const char** output_names, PredictorHandle* out) {
  return Status([&] {
    PredictorHandle& handle = Result(out);
    std::vector<std::string> outputs(output_count);
    for (uint32_t i = 0; i < output_count; ++i) outputs[i] = NameAt(output_names, i);
    handle =
        new Predictor(Create(symbol, params, params_size, device_type,
                             ShapesOf(input_count, input_names, starts, extents), {}, outputs));
  });
}

int MXPredCreateMultiThread(const char* symbol, const void* params, int params_size,
                            int device_type, int /*device_id*/, uint32_t input_count,
                            const char** input_names, const uint32_t* starts,
                            const uint32_t* extents, int count, PredictorHandle* out) {
  return Status([&] {
    NotNull(out, "the results");
    const Predictor first = Create(symbol, params, params_size, device_type,
                                   ShapesOf(input_count, input_names, starts, extents));
    for (int i = 0; i < count; ++i) out[i] = new Predictor(first.Reshaped({}));
  });
}

int MXPredReshape(uint32_t input_count, const char** input_names, const uint32_t* starts,
                  const uint32_t* extents, PredictorHandle handle, PredictorHandle* out) {
  return Status([&] {
    PredictorHandle& other = Result(out);
    other = new Predictor(
        PredictorOf(handle).Reshaped(ShapesOf(input_count, input_names, starts, extents)));
  });
}

int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** extents,
                         uint32_t* rank) {
  return Status([&] {
    Predictor& predictor = PredictorOf(handle);
    const requant::Shape& shape = predictor.Output(index, /*with_data=*/false).shape();
    predictor.extents.assign(shape.begin(), shape.end());
    Result(extents) = predictor.extents.data();
    Result(rank) = shape.rank();
  });
}

int MXPredGetOutputType(PredictorHandle handle, uint32_t index, int* type) {
  return Status([&] {
    Result(type) = static_cast<int>(PredictorOf(handle).Output(index, /*with_data=*/false).dtype());
  });
}

int MXPredSetInput(PredictorHandle handle, const char* name, const float* data, uint32_t size) {
  return Status([&] {
    PredictorOf(handle).SetInput(NotNull(name, "the name"), NotNull(data, "the data"), size);
  });
}

int MXPredForward(PredictorHandle handle) {
  return Status([&] { PredictorOf(handle).Forward(); });
}

int MXPredPartialForward(PredictorHandle handle, int step, int* steps_left) {
  return Status([&] {
    Result(steps_left) = 0;
    if (step == 0) PredictorOf(handle).Forward();
  });
}

int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size) {
  return Status([&] {
    const Tensor& output = PredictorOf(handle).Output(index, /*with_data=*/true);
    if (size != output.size()) {
      Fail("output {} is {}, but there is room for {} values", index, output.shape(), size);
    }
    if (size > 0) std::memcpy(NotNull(data, "the data"), output.raw(), output.bytes());
  });
}

int MXPredSetMonitorCallback(PredictorHandle /*handle*/, PredMonitorCallback /*callback*/,
                             void* /*context*/, bool /*monitor_all*/) {
  return Status([] { Fail("monitors are not supported. MXPredCreatePartialOut shows any node"); });
}

int MXPredFree(PredictorHandle handle) {
  delete static_cast<Predictor*>(handle);
  return 0;
}

int MXNDListCreate(const char* bytes, int size, NDListHandle* out, uint32_t* count) {
  return Status([&] {
    ArrayList list;
    for (const auto& [name, tensor] : requant::mxnet::ParseParams(Bytes(bytes, size), "the list")) {
      list.push_back({name,
                      tensor.As(requant::DType::kFloat32),
                      {tensor.shape().begin(), tensor.shape().end()}});
    }
    Result(count) = list.size();
    NDListHandle& handle = Result(out);
    handle = new ArrayList(std::move(list));
  });
}

int MXNDListGet(NDListHandle handle, uint32_t index, const char** name, const float** data,
                const uint32_t** extents, uint32_t* rank) {
  return Status([&] {
    const ArrayList& list = *static_cast<ArrayList*>(NotNull(handle, "the list"));
    if (index >= list.size()) Fail("there is no array {}: the list has {}", index, list.size());
    Result(name) = list[index].name.c_str();
    Result(data) = list[index].values.data<float>();
    Result(extents) = list[index].extents.data();
    Result(rank) = list[index].extents.size();
  });
}

int MXNDListFree(NDListHandle handle) {
  delete static_cast<ArrayList*>(handle);
  return 0;
}
