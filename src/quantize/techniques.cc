// The names of the options' values.

#include "quantize/techniques.h"

#include "quantize/choices.h"

namespace requant {

Techniques::Techniques(const QuantizeOptions& options) : range_method(options.method) {
  const Choices<bool*> all{{"headroom", &headroom},
                           {"function-ranges", &function_ranges},
                           {"row-ranges", &row_ranges},
                           {"int16", &int16},
                           {"equalization", &equalization},
                           {"smoothquant", &smoothquant},
                           {"repair", &repair},
                           {"gptq", &gptq}};
  if (options.method == CalibrationMethod::kAuto) {
    range_method = CalibrationMethod::kMse;
    for (const auto& [name, is_on] : all) *is_on = true;
  }
  for (const std::string& name : options.enable) *Choose("technique", name, all) = true;
  for (const std::string& name : options.disable) *Choose("technique", name, all) = false;
  if (range_method == CalibrationMethod::kNone && !options.enable.empty()) {
    Fail(ErrorKind::kInvalidOption,
         "'{}' needs statistics, and the method 'none' gathers none. Choose another method",
         options.enable[0]);
  }
}

CalibrationMethod ParseCalibrationMethod(const std::string& name) {
  return Choose<CalibrationMethod>("calibration method", name,
                                   {{"auto", CalibrationMethod::kAuto},
                                    {"naive", CalibrationMethod::kNaive},
                                    {"entropy", CalibrationMethod::kEntropy},
                                    {"percentile", CalibrationMethod::kPercentile},
                                    {"mse", CalibrationMethod::kMse},
                                    {"none", CalibrationMethod::kNone}});
}

OutputKind ParseOutputKind(const std::string& name) {
  return Choose<OutputKind>("kind of output", name,
                            {{"values", OutputKind::kValues},
                             {"classes", OutputKind::kClasses},
                             {"embedding", OutputKind::kEmbedding},
                             {"tokens", OutputKind::kTokens}});
}

QuantizeMode ParseQuantizeMode(const std::string& name) {
  return Choose<QuantizeMode>("mode", name,
                              {{"smart", QuantizeMode::kSmart}, {"full", QuantizeMode::kFull}});
}

}  // namespace requant
