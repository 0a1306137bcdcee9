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
  set_property(GLOBAL APPEND PROPERTY requant_layers requant_${name})
endfunction()
