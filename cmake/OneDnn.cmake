# Defines the target `onednn`: version 3 with the OpenMP runtime.
#
# Debian 12 and Ubuntu 22.04 have only version 2. So unless CMake finds a version 3, pip puts the
# build that oneDNN's makers publish into the user's cache folder, once. That build is for x86-64
# alone, so other CPUs make do with the system's version 2.

add_library(onednn INTERFACE)

if(dnnl_FOUND)
  target_link_libraries(onednn INTERFACE DNNL::dnnl)
  return()
endif()

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_link_libraries(onednn INTERFACE ${dnnl_library})
  set(dnnl_FOUND TRUE)
  return()
endif()

# This is oneDNN 3.1. The only later one for libgomp, 3.2, never frees the code that it generates
# for a shape.
set(onednn_release 2023.1.0)
if(DEFINED ENV{XDG_CACHE_HOME})
  set(onednn_prefix $ENV{XDG_CACHE_HOME}/requant/onednn-${onednn_release})
elseif(DEFINED ENV{HOME})
  set(onednn_prefix $ENV{HOME}/.cache/requant/onednn-${onednn_release})
else()
  set(onednn_prefix ${PROJECT_BINARY_DIR}/onednn-${onednn_release})
endif()

if(NOT EXISTS ${onednn_prefix})
  message(STATUS "Installing oneDNN with pip into ${onednn_prefix}")
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  string(RANDOM suffix)
  set(staging ${onednn_prefix}.${suffix})
  execute_process(
    # In pip's isolated builds, PYTHONPATH hides pip itself.
    COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH
            ${Python3_EXECUTABLE} -m pip download --quiet --no-deps --dest ${staging}
            onednn-cpu-gomp==${onednn_release} onednn-devel-cpu-gomp==${onednn_release}
    RESULT_VARIABLE pip_failed)
  if(pip_failed)
    file(REMOVE_RECURSE ${staging})
    message(FATAL_ERROR "pip could not download oneDNN. Run ./dev build, or install oneDNN 3 "
                        "yourself and name its folder in CMAKE_PREFIX_PATH.")
  endif()
  # `pip install --target` would leave the library out, so the wheels are unpacked here.
  file(GLOB wheels ${staging}/*.whl)
  foreach(wheel IN LISTS wheels)
    file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${staging})
  endforeach()
  file(GLOB parts ${staging}/*.data/data/include ${staging}/*.data/data/share)
  file(GLOB library ${staging}/*.data/data/lib/libdnnl.so.3)
  file(COPY ${parts} DESTINATION ${staging}/prefix)
  file(COPY ${library} DESTINATION ${staging}/prefix/lib)
  # The prefix appears whole or not at all. If another build was faster, its copy stays.
  file(RENAME ${staging}/prefix ${onednn_prefix} RESULT lost_the_race)
  file(REMOVE_RECURSE ${staging})
endif()

target_include_directories(onednn SYSTEM INTERFACE ${onednn_prefix}/include)
target_link_libraries(onednn INTERFACE ${onednn_prefix}/lib/libdnnl.so.3)
