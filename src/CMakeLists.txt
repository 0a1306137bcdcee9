requant_add_layer(core USES OpenMP::OpenMP_CXX Threads::Threads)
target_link_libraries(requant_core PUBLIC fmt::fmt)

requant_add_layer(kernel ON core USES PkgConfig::hwy onednn)
# Without the two flags, GCC does not vectorize a loop that has a comparison or a square root. They
# change no result.
target_compile_options(requant_kernel PRIVATE -fno-trapping-math -fno-math-errno)
# GCC would compute a function once more for each bound of its clamp, and blend the results.
set_source_files_properties(kernel/elementwise/elementwise.cc
                            PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-thread-jumps>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # GCC 12 takes the undefined vectors of its own AVX-512 intrinsics for uninitialized ones.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION MATCHES "^12")
    target_compile_options(requant_kernel PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  target_compile_definitions(
    requant_kernel PRIVATE "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_EMU128|HWY_SCALAR))")
else()
  # Every 64-bit Arm has NEON. The kernels keep vectors in arrays, which SVE's do not allow.
  target_compile_definitions(
    requant_kernel PRIVATE HWY_COMPILE_ONLY_STATIC
                           "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endif()

requant_add_layer(eager ON kernel)

requant_add_layer(graph ON core USES ${CMAKE_DL_LIBS})
target_link_libraries(requant_graph PUBLIC dmlc::dmlc)
target_compile_definitions(requant_graph PRIVATE REQUANT_VERSION="${PROJECT_VERSION}")

requant_add_layer(operator ON kernel graph)
requant_add_layer(graph_pass ON operator)
requant_add_layer(runtime ON graph_pass)
requant_add_layer(format ON runtime USES nlohmann_json::nlohmann_json PkgConfig::zip ZLIB::ZLIB)
requant_add_layer(interop ON format USES onnx_schema)
requant_add_layer(data ON format USES JPEG::JPEG PNG::PNG TIFF::TIFF PkgConfig::webp PkgConfig::stb)
requant_add_layer(check ON data interop)
requant_add_layer(quantize ON check USES nlohmann_json::nlohmann_json ZLIB::ZLIB)
set_source_files_properties(data/histogram.cc
                            PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3>;-fno-trapping-math")

# These layers have no hot loops, and compile twice as fast this way.
foreach(layer eager graph operator graph_pass runtime format interop data)
  target_compile_options(requant_${layer} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
# The readers' only hot loops are over pixels.
set_source_files_properties(data/pictures/picture.cc data/pictures/preprocess.cc data/pictures/resize.cc
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)

# All that runs a model, and the one registry in which plugins put their operators.
requant_add_library(requant_runtime_library LAYERS core kernel eager graph operator graph_pass runtime format)
set_target_properties(requant_runtime_library PROPERTIES OUTPUT_NAME requant_runtime)
add_library(requant::runtime ALIAS requant_runtime_library)

requant_add_library(requant LAYERS interop data check quantize)
requant_reexport(requant requant_runtime_library)
add_library(requant::requant ALIAS requant)

# What a plugin links to.
configure_file(${PROJECT_SOURCE_DIR}/cmake/plugin.h.in ${PROJECT_BINARY_DIR}/include/requant/plugin.h)
add_library(requant_plugin INTERFACE)
add_library(requant::plugin ALIAS requant_plugin)
target_link_libraries(requant_plugin INTERFACE requant_runtime_library requant)
target_include_directories(requant_plugin INTERFACE $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_include_directories(requant_plugin SYSTEM
                           INTERFACE $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/include/requant/third_party>)
target_compile_definitions(requant_plugin INTERFACE FMT_HEADER_ONLY DMLC_CORE_USE_CMAKE)

add_subdirectory(cli)
add_subdirectory(predict)
