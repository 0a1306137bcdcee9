# An extension library for stock MXNet. It reads and writes symbols, which only inner headers offer.
add_library(requant_mxnet MODULE backend.cc entry_points.cc operators.cc partition.cc roles.cc)
requant_compile_in_batches(requant_mxnet)
target_include_directories(
  requant_mxnet PRIVATE $<TARGET_PROPERTY:requant_quantize,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(requant_mxnet PRIVATE requant fmt::fmt dmlc::dmlc ${CMAKE_DL_LIBS})
target_compile_options(requant_mxnet PRIVATE $<$<CONFIG:Release>:-O1>)
# MXNet closes its libraries at exit, while states and threads may still use them.
target_link_options(requant_mxnet PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
