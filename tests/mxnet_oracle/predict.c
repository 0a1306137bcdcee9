// A program as it is deployed with MXNet's predict interface. It prints a line for each thing that
// it does, a name and then numbers, so that two libraries can be compared.
//
// usage: predict SYMBOL PARAMS [whole_model_only]
// The model takes 3x8x8 pictures, and has a label and a node "features".

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include HEADER

#define MUST(call)                                        \
  if ((call) != 0) {                                      \
    fprintf(stderr, "%s: %s\n", #call, MXGetLastError()); \
    exit(1);                                              \
  }

enum { kPicture = 3 * 8 * 8, kMostValues = 4096 };

static const char* symbol;
static const char* params;
static int params_size;
static const char* names[] = {"data", "softmax_label", "not_in_the_model"};
static const uint32_t starts[] = {0, 4, 5, 6};
static const uint32_t extents[] = {2, 3, 8, 8, 2, 7};
static float pixels[kMostValues];

static char* ReadFile(const char* path, int* size) {
  FILE* file = fopen(path, "rb");
  if (file == NULL || fseek(file, 0, SEEK_END) != 0) exit(2);
  *size = (int)ftell(file);
  rewind(file);
  char* bytes = calloc(*size + 1, 1);
  if (fread(bytes, 1, *size, file) != (size_t)*size) exit(2);
  fclose(file);
  return bytes;
}

static uint32_t PrintShape(const char* what, const uint32_t* shape, uint32_t rank) {
  uint32_t size = 1;
  printf("%s_shape", what);
  for (uint32_t axis = 0; axis < rank; size *= shape[axis++]) printf(" %u", shape[axis]);
  printf("\n");
  return size;
}

static uint32_t PrintOutputShape(const char* what, PredictorHandle predictor, uint32_t index) {
  uint32_t* shape;
  uint32_t rank;
  MUST(MXPredGetOutputShape(predictor, index, &shape, &rank));
  return PrintShape(what, shape, rank);
}

static void PrintValues(const char* what, const float* values, uint32_t size) {
  printf("%s_values", what);
  for (uint32_t i = 0; i < size; ++i) printf(" %.9g", values[i]);
  printf("\n");
}

static void PrintOutput(const char* what, PredictorHandle predictor, uint32_t index) {
  float values[kMostValues];
  const uint32_t size = PrintOutputShape(what, predictor, index);
  MUST(MXPredGetOutput(predictor, index, values, size));
  PrintValues(what, values, size);
}

static void Predict(PredictorHandle predictor, const float* pictures, uint32_t count) {
  MUST(MXPredSetInput(predictor, "data", pictures, count * kPicture));
  MUST(MXPredForward(predictor));
}

static void PrintFailure(const char* what, int status) {
  printf("%s_status %d %d\n", what, status, MXGetLastError()[0] != '\0');
}

static void* PrintErrorOfNewThread(void* unused) {
  printf("error_length_in_new_thread %zu\n", strlen(MXGetLastError()));
  return unused;
}

static void PredictAndReshape(void) {
  PredictorHandle predictor, larger;
  MUST(MXPredCreate(symbol, params, params_size, 1, 0, 3, names, starts, extents, &predictor));
  PrintOutputShape("before_forward", predictor, 0);
  int type;
  MUST(MXPredGetOutputType(predictor, 0, &type));
  printf("type %d\n", type);
  MUST(MXPredSetInput(predictor, "softmax_label", pixels, 2));
  Predict(predictor, pixels, 2);
  PrintOutput("whole", predictor, 0);

  MUST(MXPredSetInput(predictor, "data", pixels + kPicture, 2 * kPicture));
  for (int step = 0, left = 1; left > 0; ++step) MUST(MXPredPartialForward(predictor, step, &left));
  PrintOutput("in_steps", predictor, 0);

  const uint32_t five[] = {5, 3, 8, 8, 5};
  MUST(MXPredReshape(2, names, starts, five, predictor, &larger));
  MUST(MXPredFree(predictor));
  Predict(larger, pixels, 5);
  PrintOutput("reshaped", larger, 0);
  MUST(MXPredFree(larger));
}

static void CutAndType(void) {
  PredictorHandle predictor;
  const char* nodes[] = {"features", "softmax"};
  MUST(MXPredCreatePartialOut(symbol, params, params_size, 1, 0, 1, names, starts, extents, 2,
                              nodes, &predictor));
  Predict(predictor, pixels, 2);
  PrintOutput("features", predictor, 0);
  PrintOutput("beside_features", predictor, 1);
  MUST(MXPredFree(predictor));

  const int uint8 = 3;
  uint8_t bytes[2 * kPicture];
  for (int i = 0; i < 2 * kPicture; ++i) bytes[i] = (uint8_t)pixels[i];
  MUST(MXPredCreateEx(symbol, params, params_size, 1, 0, 1, names, starts, extents, 1, names,
                      &uint8, &predictor));
  MUST(MXPredSetInput(predictor, "data", (const float*)(void*)bytes, 2 * kPicture));
  MUST(MXPredForward(predictor));
  PrintOutput("from_bytes", predictor, 0);
  MUST(MXPredFree(predictor));
}

static void SeveralPredictors(void) {
  PredictorHandle predictors[2];
  MUST(MXPredCreateMultiThread(symbol, params, params_size, 1, 0, 1, names, starts, extents, 2,
                               predictors));
  // One after the other, since MXNet's share their inputs.
  for (int i = 0; i < 2; ++i) {
    Predict(predictors[i], pixels + 3 * i * kPicture, 2);
    PrintOutput(i == 0 ? "first_of_two" : "second_of_two", predictors[i], 0);
    MUST(MXPredFree(predictors[i]));
  }
}

static void ListArrays(void) {
  NDListHandle list;
  uint32_t count, rank;
  const char* name;
  const float* values;
  const uint32_t* shape;
  MUST(MXNDListCreate(params, params_size, &list, &count));
  for (uint32_t i = 0; i < count; ++i) {
    MUST(MXNDListGet(list, i, &name, &values, &shape, &rank));
    PrintValues(name, values, PrintShape(name, shape, rank));
  }
  PrintFailure("past_last_array", MXNDListGet(list, count, &name, &values, &shape, &rank));
  MUST(MXNDListFree(list));
}

static void Mistakes(void) {
  PredictorHandle p;
  const char* no_node = "no_node";
  const uint32_t grey[] = {2, 1, 8, 8};
  PrintFailure("no_json",
               MXPredCreate("{", params, params_size, 1, 0, 1, names, starts, extents, &p));
  PrintFailure("cut_off", MXPredCreate(symbol, params, 40, 1, 0, 1, names, starts, extents, &p));
  PrintFailure("grey", MXPredCreate(symbol, params, params_size, 1, 0, 1, names, starts, grey, &p));
  PrintFailure("no_shape",
               MXPredCreate(symbol, params, params_size, 1, 0, 0, NULL, NULL, NULL, &p));
  PrintFailure("gpu",
               MXPredCreate(symbol, params, params_size, 2, 0, 1, names, starts, extents, &p));
  PrintFailure("no_node", MXPredCreatePartialOut(symbol, params, params_size, 1, 0, 1, names,
                                                 starts, extents, 1, &no_node, &p));

  MUST(MXPredCreate(symbol, params, params_size, 1, 0, 1, names, starts, extents, &p));
  Predict(p, pixels, 2);
  float values[kMostValues];
  PrintFailure("no_input", MXPredSetInput(p, "not_in_the_model", pixels, 7));
  PrintFailure("short_input", MXPredSetInput(p, "data", pixels, kPicture));
  PrintFailure("no_output", MXPredGetOutput(p, 1, values, 1));
  PrintFailure("short_output", MXPredGetOutput(p, 0, values, 1));
  PrintOutput("after_mistakes", p, 0);
  MUST(MXPredFree(p));

  pthread_t thread;
  if (pthread_create(&thread, NULL, PrintErrorOfNewThread, NULL) != 0) exit(2);
  pthread_join(thread, NULL);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  int symbol_size;
  symbol = ReadFile(argv[1], &symbol_size);
  params = ReadFile(argv[2], &params_size);
  for (int i = 0; i < kMostValues; ++i) pixels[i] = (float)(i * i % 251);
  PredictAndReshape();
  SeveralPredictors();
  if (argc == 3) {
    CutAndType();
    ListArrays();
    Mistakes();
  }
  return 0;
}
