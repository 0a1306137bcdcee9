cmake_minimum_required(VERSION 3.22)
project(requant VERSION 0.1.0 LANGUAGES C CXX)

option(REQUANT_BUILD_TESTS "Build the tests" OFF)
option(REQUANT_BUILD_PYTHON "Build the Python package, as `pip install .` does" OFF)
option(REQUANT_WERROR "Treat warnings as errors" OFF)
set(REQUANT_SANITIZE "" CACHE STRING "address or thread; empty for no sanitizer")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND NOT REQUANT_SANITIZE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# dmlc-core does not compile as C++20.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# A fused multiply-add rounds once where the arithmetic says twice, so it would change results.
add_compile_options(-ffp-contract=off -fno-semantic-interposition -Wall -Wextra -Wshadow
                    $<$<BOOL:${REQUANT_WERROR}>:-Werror>)
# No path of the checkout enters the objects, so that ccache serves them to another checkout too.
add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}=.)

include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)
include(cmake/Libraries.cmake)
if(REQUANT_SANITIZE)
  include(cmake/Sanitizers.cmake)
endif()

add_subdirectory(src)
if(REQUANT_SANITIZE)
  requant_speed_up_sanitized_build()
  requant_share_the_sanitizers_runtime(requant_cli)
endif()
add_subdirectory(plugin/mxnet)
include(cmake/Install.cmake)

if(REQUANT_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(REQUANT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples)
  add_subdirectory(bench/kernels EXCLUDE_FROM_ALL)
endif()
