# Everything but oneDNN comes from the system. `./dev build` installs what is missing.

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

set(missing_packages "")

macro(requant_find name apt_package)
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    string(APPEND missing_packages " ${apt_package}")
  endif()
endmacro()

macro(requant_find_module name)
  if(PkgConfig_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET lib${name})
  endif()
  if(NOT ${name}_FOUND)
    string(APPEND missing_packages " lib${name}-dev")
  endif()
endmacro()

requant_find(fmt libfmt-dev)
requant_find(nlohmann_json nlohmann-json3-dev)
requant_find(JPEG libjpeg-dev)
requant_find(PNG libpng-dev)
requant_find(TIFF libtiff-dev)
requant_find(ZLIB zlib1g-dev)
requant_find(dmlc libdmlc-dev)
requant_find(CLI11 libcli11-dev)

# Debian's CMake files for these two refer to programs that their -dev packages do not install.
requant_find(PkgConfig pkg-config)
requant_find_module(hwy)
requant_find_module(zip)

if(PkgConfig_FOUND)
  pkg_check_modules(webp QUIET IMPORTED_TARGET libwebp libwebpdemux)
  pkg_check_modules(stb QUIET IMPORTED_TARGET stb)
endif()
foreach(name webp stb)
  if(NOT ${name}_FOUND)
    string(APPEND missing_packages " lib${name}-dev")
  endif()
endforeach()

# Only its C++ header, which needs no library.
find_file(kissfft_header kissfft/kissfft.hh)
if(NOT kissfft_header)
  string(APPEND missing_packages " libkissfft-dev")
endif()

# Only the classes that protobuf generates from ONNX's schema.
requant_find(Protobuf libprotobuf-dev)
find_library(onnx_proto_library onnx_proto)
if(NOT onnx_proto_library)
  string(APPEND missing_packages " libonnx-dev")
endif()

if(REQUANT_BUILD_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT} NumPy)
  if(NOT Python_Development.Module_FOUND)
    string(APPEND missing_packages " python3-dev")
  elseif(NOT Python_NumPy_FOUND)
    string(APPEND missing_packages " python3-numpy")
  endif()
endif()

# See OneDnn.cmake.
find_package(dnnl 3 CONFIG QUIET)
if(NOT dnnl_FOUND AND NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  find_library(dnnl_library dnnl)
  if(NOT dnnl_library)
    string(APPEND missing_packages " libdnnl-dev")
  endif()
endif()

if(missing_packages)
  message(FATAL_ERROR "requant needs libraries that were not found. On Debian and Ubuntu, run this "
                      "and try again:\n"
                      "  sudo apt-get install${missing_packages}")
endif()

add_library(onnx_schema INTERFACE)
target_link_libraries(onnx_schema INTERFACE ${onnx_proto_library} protobuf::libprotobuf)
target_compile_definitions(onnx_schema INTERFACE ONNX_ML=1 ONNX_NAMESPACE=onnx)

include(${CMAKE_CURRENT_LIST_DIR}/OneDnn.cmake)
