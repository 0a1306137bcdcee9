# REQUANT_SANITIZE=address builds with AddressSanitizer, UndefinedBehaviorSanitizer and the coverage
# that libFuzzer needs. REQUANT_SANITIZE=thread builds with ThreadSanitizer.

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "REQUANT_SANITIZE needs Clang, for libFuzzer and for an OpenMP runtime that "
                      "ThreadSanitizer understands. Set CMAKE_CXX_COMPILER, or run ./dev test sanitizers.")
endif()

if(REQUANT_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
elseif(REQUANT_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "REQUANT_SANITIZE is '${REQUANT_SANITIZE}'. Give address or thread.")
endif()
add_compile_options(${sanitizers} -gline-tables-only -fno-omit-frame-pointer)
add_link_options(${sanitizers})

# Instrumented code is slow to optimize, so only the loops over tensors are.
function(requant_speed_up_sanitized_build)
  foreach(layer core kernel)
    target_compile_options(requant_${layer} PRIVATE -O1)
  endforeach()
  foreach(layer graph operator graph_pass runtime io calibration report)
    target_precompile_headers(requant_${layer} PRIVATE <dmlc/parameter.h> <fmt/format.h> <algorithm>
                              <any> <filesystem> <functional> <optional>)
  endforeach()
  target_precompile_headers(requant_io PRIVATE <onnx/onnx_pb.h>)
endfunction()
