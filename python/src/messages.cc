#include "messages.h"

#include <array>
#include <string_view>
#include <utility>

namespace requant::python {
namespace {

constexpr std::array<std::pair<std::string_view, const char*>, 12> kFlags{{
    {"--params", "load(params=)"},
    {"--shape", "load(shapes=)"},
    {"--output", "load(outputs=)"},
    {"--plugin", "load_plugin()"},
    {"--save-ranges", "save_ranges="},
    {"--preset", "preset="},
    {"--resize", "resize="},
    {"--crop", "crop="},
    {"--letterbox", "letterbox="},
    {"--mean", "mean="},
    {"--std", "std="},
    {"--bgr", "bgr="},
}};

}  // namespace

nb::object MessageForPython(const std::string& text) {
  std::string names;
  for (const auto& [flag, name] : kFlags) {
    if (text.find(flag) == std::string::npos) continue;
    names.append(names.empty() ? ". In Python, " : ", ").append(flag).append(" is ").append(name);
  }
  const std::string message = text + names;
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
