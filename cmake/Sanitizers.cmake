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
# Clang finds a deprecated call inside libstdc++ 12's own stable_sort.
add_compile_options(-Wno-deprecated-declarations)

# Python has to preload the runtime, so the program that it starts must take that one too.
function(requant_share_the_sanitizers_runtime program)
  if(NOT REQUANT_SANITIZE STREQUAL "address")
    return()
  endif()
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
                  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  cmake_path(GET runtime PARENT_PATH folder)
  target_link_options(${program} PRIVATE -shared-libsan LINKER:-rpath,${folder})
endfunction()

# Instrumented code is slow to optimize, so only the loops over tensors are.
function(requant_speed_up_sanitized_build)
  foreach(layer core kernel)
    target_compile_options(requant_${layer} PRIVATE -O1)
  endforeach()
  # The search for a range would take most of the tests' time, and has nothing to tell a fuzzer.
  set(loops quantize/ranges/choose_range.cc data/histogram.cc)
  list(TRANSFORM loops PREPEND ${PROJECT_SOURCE_DIR}/src/)
  set_source_files_properties(
    ${loops} TARGET_DIRECTORY requant_data requant_quantize
    PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=fuzzer-no-link")
endfunction()
