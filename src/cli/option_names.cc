#include "option_names.h"

#include "requant/option_names.h"

namespace requant::cli {

void NameOptionsByFlags() {
  SetOptionNames({
      {"Calibration::Save()", "`requant calibrate`"},
      {"DataOptions::pictures", "--preset, --resize, --crop, --letterbox, --mean, --std, --bgr"},
      {"DescribeOperator(\"{}\")", "`requant ops {}`"},
      {"ListNodes()", "`requant inspect --nodes`"},
      {"ListOnnxOperators()", "`requant ops --onnx`"},
      {"ListOperators()", "`requant ops`"},
      {"LoadOptions::outputs", "--output"},
      {"LoadOptions::params", "--params"},
      {"LoadOptions::shapes", "--shape"},
      {"LoadOptions::shapes[\"{}\"] = {{{}}}", "--shape {}={}"},
      {"LoadPlugin()", "--plugin"},
      {"PictureOptions::Preset()", "--preset"},
      {"PictureOptions::crop", "--crop"},
      {"PictureOptions::letterbox", "--letterbox"},
      {"PictureOptions::mean", "--mean"},
      {"PictureOptions::resize", "--resize"},
      {"PictureOptions::resize_shorter", "--resize"},
      {"PictureOptions::std", "--std"},
      {"QuantizeOptions::weight_bits", "--weight-bits"},
      {"SaveRanges()", "--save-ranges"},
  });
}

}  // namespace requant::cli
