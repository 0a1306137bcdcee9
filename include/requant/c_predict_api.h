#pragma once

// MXNet's predict interface, as librequant_predict offers it. The types of all functions are
// MXNet's, so a program that was compiled with MXNet's header only has to be linked again.
//
// Each function but the first returns 0, or -1 if it failed. One thread at a time may use a handle.

#include <stdbool.h>  // NOLINT(modernize-deprecated-headers): this header is C too.
#include <stdint.h>   // NOLINT(modernize-deprecated-headers)

#ifdef __cplusplus
extern "C" {
#endif

// NOLINTBEGIN(modernize-use-using, readability-identifier-naming)
typedef uint32_t mx_uint;
typedef float mx_float;
typedef void* PredictorHandle;
typedef void* NDListHandle;
typedef void* NDArrayHandle;
typedef void (*PredMonitorCallback)(const char* name, NDArrayHandle array, void* context);
// NOLINTEND(modernize-use-using, readability-identifier-naming)

/// Why this thread's last failed call failed.
const char* MXGetLastError(void);

/// Makes a predictor from the contents of a symbol file and a parameter file. `device_type` is 1,
/// for the CPU. Input i has the extents from `extents[starts[i]]` up to `extents[starts[i + 1]]`.
/// A name that inference does not need, such as a label's, is ignored.
int MXPredCreate(const char* symbol, const void* params, int params_size, int device_type,
                 int device_id, uint32_t input_count, const char** input_names,
                 const uint32_t* starts, const uint32_t* extents, PredictorHandle* out);

/// With types for inputs that are not float32, by their numbers in MXNet.
int MXPredCreateEx(const char* symbol, const void* params, int params_size, int device_type,
                   int device_id, uint32_t input_count, const char** input_names,
                   const uint32_t* starts, const uint32_t* extents, uint32_t type_count,
                   const char** typed_names, const int* types, PredictorHandle* out);

/// With the results of the named nodes as outputs.
int MXPredCreatePartialOut(const char* symbol, const void* params, int params_size, int device_type,
                           int device_id, uint32_t input_count, const char** input_names,
                           const uint32_t* starts, const uint32_t* extents, uint32_t output_count,
                           const char** output_names, PredictorHandle* out);

/// Fills `out` with `count` predictors that share their weights.
int MXPredCreateMultiThread(const char* symbol, const void* params, int params_size,
                            int device_type, int device_id, uint32_t input_count,
                            const char** input_names, const uint32_t* starts,
                            const uint32_t* extents, int count, PredictorHandle* out);

/// Makes another predictor, with the same weights and other shapes. Both must be freed.
int MXPredReshape(uint32_t input_count, const char** input_names, const uint32_t* starts,
                  const uint32_t* extents, PredictorHandle handle, PredictorHandle* out);

/// The extents stay valid until the next such call with this handle.
int MXPredGetOutputShape(PredictorHandle handle, uint32_t index, uint32_t** extents,
                         uint32_t* rank);
int MXPredGetOutputType(PredictorHandle handle, uint32_t index, int* type);

/// Copies `size` elements of the input's type. An input that was never set is all zeros.
int MXPredSetInput(PredictorHandle handle, const char* name, const float* data, uint32_t size);

int MXPredForward(PredictorHandle handle);
/// Step 0 is the whole forward, and leaves no steps.
int MXPredPartialForward(PredictorHandle handle, int step, int* steps_left);

/// Copies `size` elements of the output's type.
int MXPredGetOutput(PredictorHandle handle, uint32_t index, float* data, uint32_t size);

/// Always fails: a callback would need MXNet's arrays.
int MXPredSetMonitorCallback(PredictorHandle handle, PredMonitorCallback callback, void* context,
                             bool monitor_all);

int MXPredFree(PredictorHandle handle);

/// Reads the contents of a file of arrays, such as a mean picture.
int MXNDListCreate(const char* bytes, int size, NDListHandle* out, uint32_t* count);
/// What it points to stays valid until the list is freed.
int MXNDListGet(NDListHandle handle, uint32_t index, const char** name, const float** data,
                const uint32_t** extents, uint32_t* rank);
int MXNDListFree(NDListHandle handle);

#ifdef __cplusplus
}
#endif
