add_executable(example_quantize quantize.cc)
target_link_libraries(example_quantize PRIVATE requant)

add_library(example_plugin MODULE plugin.cc)
target_link_libraries(example_plugin PRIVATE requant)
