// What the layers are called in MXNet's NumPy mode, in 1.9 and 2.0. They compute the same there.

#include "operator/common.h"

namespace requant {
namespace {

[[maybe_unused]] const bool kNumpyNames = [] {
  for (const auto& [name, numpy_name] : std::initializer_list<std::pair<const char*, const char*>>{
           {"Activation", "_npx_activation"},
           {"BatchNorm", "_npx_batch_norm"},
           {"Convolution", "_npx_convolution"},
           {"Deconvolution", "_npx_deconvolution"},
           {"Dropout", "_npx_dropout"},
           {"Embedding", "_npx_embedding"},
           {"FullyConnected", "_npx_fully_connected"},
           {"InstanceNorm", "_npx_instance_norm"},
           {"LayerNorm", "_npx_layer_norm"},
           {"LeakyReLU", "_npx_leaky_relu"},
           {"Pooling", "_npx_pooling"},
           {"RNN", "_npx_rnn"},
           {"batch_dot", "_npx_batch_dot"},
           {"log_softmax", "_npx_log_softmax"},
           {"softmax", "_npx_softmax"},
       }) {
    Op::Extend(name).alias({numpy_name});
  }
  return true;
}();

}  // namespace
}  // namespace requant
