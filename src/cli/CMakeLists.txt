# A client of the public headers alone: it is no layer, and sees none.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(requant_cli ${sources})
requant_compile_in_batches(requant_cli)
set_target_properties(requant_cli PROPERTIES OUTPUT_NAME requant)
target_include_directories(requant_cli PRIVATE .)
target_link_libraries(requant_cli PRIVATE requant CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
# No time is spent here at run time, but optimizing CLI11 would take long at build time.
target_compile_options(requant_cli PRIVATE -O0)
