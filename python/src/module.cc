#include "arrays.h"
#include "bindings.h"
#include "messages.h"
#include "requant/error.h"

namespace requant::python {
namespace {

const char* KindName(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kFileAccess:
      return "file_access";
    case ErrorKind::kInvalidFile:
      return "invalid_file";
    case ErrorKind::kUnsupported:
      return "unsupported";
    case ErrorKind::kInvalidInput:
      return "invalid_input";
    case ErrorKind::kInvalidOption:
      return "invalid_option";
    case ErrorKind::kOther:
      break;
  }
  return "other";
}

void RaiseError(const std::exception_ptr& thrown, void* error_type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object message = MessageForPython(error.what());
    if (!message.is_valid()) return;
    const nb::handle type(static_cast<PyObject*>(error_type));
    const nb::object raised = type(message);
    raised.attr("kind") = KindName(error.kind());
    PyErr_SetObject(type.ptr(), raised.ptr());
  }
}

void BindError(nb::module_& module) {
  PyObject* type = PyErr_NewExceptionWithDoc(
      "requant.Error", "A bad model, file or argument. The message gives the cause and the remedy.",
      PyExc_RuntimeError, nullptr);
  if (type == nullptr) throw nb::python_error();
  nb::handle(type).attr("kind") = KindName(ErrorKind::kOther);
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(RaiseError, type);
}

}  // namespace
}  // namespace requant::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace requant::python;
  // Objects that a daemon thread or a traceback still holds at exit are no fault of the user's.
  nb::set_leak_warnings(false);
  ImportNumPy();
  NameOptionsByKeywords();
  BindError(module);
  BindModel(module);
  BindGraph(module);
  BindData(module);
  BindRecipe(module);
  BindCalibration(module);
  BindOps(module);
}
