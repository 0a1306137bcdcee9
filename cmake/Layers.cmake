# requant_compile_in_batches(TARGET)
#
# Compiles up to ten files of one folder as one unit. Most of a file's time goes into headers and
# templates that its neighbours need too. So a name in an unnamed namespace must be unique in its
# folder. -DCMAKE_UNITY_BUILD=OFF compiles each file alone.
function(requant_compile_in_batches target)
  if(DEFINED CMAKE_UNITY_BUILD AND NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source NORMALIZE OUTPUT_VARIABLE folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} folder)
    list(APPEND files_in_${folder} ${source})
    list(LENGTH files_in_${folder} count)
    math(EXPR batch "(${count} - 1) / 10")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

# requant_add_layer(NAME [ON layers...] [USES libraries...])
#
# Compiles src/NAME into the object library requant_NAME. Its headers are included as "NAME/x.h",
# through a link in a folder of their own, so that a layer sees only the layers that it is ON.
function(requant_add_layer name)
  cmake_parse_arguments(layer "" "" "ON;USES" ${ARGN})
  set(folder ${PROJECT_SOURCE_DIR}/src/${name})
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${folder} ${view}/${name} SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(TRANSFORM layer_ON PREPEND requant_)
  add_library(requant_${name} OBJECT ${sources})
  target_include_directories(requant_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${view})
  target_link_libraries(requant_${name} PUBLIC ${layer_ON} PRIVATE ${layer_USES})
  # The kernels' time goes into optimizing them, and Highway compiles a file once for each target.
  if(NOT name STREQUAL "kernel")
    requant_compile_in_batches(requant_${name})
  endif()
endfunction()
