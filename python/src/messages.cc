#include "messages.h"

#include "requant/option_names.h"

namespace requant::python {

void NameOptionsByKeywords() {
  SetOptionNames({
      {"Calibration::Save()", "Calibration.save()"},
      {"DataOptions::pictures", "preset=, resize=, crop=, letterbox=, mean=, std=, bgr="},
      {"DescribeOperator(\"{}\")", "help(requant.sym.{})"},
      {"ListNodes()", "Model.nodes()"},
      {"ListOnnxOperators()", "The command `requant ops --onnx`"},
      {"ListOperators()", "dir(requant.sym)"},
      {"LoadOptions::outputs", "load(outputs=)"},
      {"LoadOptions::params", "load(params=)"},
      {"LoadOptions::shapes", "load(shapes=)"},
      {"LoadOptions::shapes[\"{}\"] = {{{}}}", "load(shapes={{'{}': [{}]}})"},
      {"LoadPlugin()", "load_plugin()"},
      {"PictureOptions::Preset()", "preset="},
      {"PictureOptions::crop", "crop="},
      {"PictureOptions::letterbox", "letterbox="},
      {"PictureOptions::mean", "mean="},
      {"PictureOptions::resize", "resize="},
      {"PictureOptions::resize_shorter", "resize="},
      {"PictureOptions::std", "std="},
      {"QuantizeOptions::weight_bits", "weight_bits="},
      {"SaveRanges()", "save_ranges="},
  });
}

nb::object MessageForPython(const std::string& message) {
  // It may quote a file's name or contents, which need not be UTF-8.
  return nb::steal(PyUnicode_DecodeUTF8(message.data(), static_cast<Py_ssize_t>(message.size()),
                                        "backslashreplace"));
}

void Warn(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) {
    const nb::object message = MessageForPython(warning);
    if (!message.is_valid() || PyErr_WarnFormat(PyExc_UserWarning, 2, "%U", message.ptr()) != 0)
      throw nb::python_error();
  }
}

}  // namespace requant::python
