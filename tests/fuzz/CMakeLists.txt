file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(requant_fuzz ${sources} ../support/file_bytes.cc ../support/picture_bytes.cc
                            ../support/temp_folder.cc)
target_include_directories(requant_fuzz PRIVATE .. ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(requant_fuzz PRIVATE requant fmt::fmt dmlc::dmlc nlohmann_json::nlohmann_json
                                           onnx_schema ZLIB::ZLIB JPEG::JPEG TIFF::TIFF PkgConfig::webp)
# Only the library's coverage should steer the search, and the mutators run faster unchecked.
target_compile_options(requant_fuzz PRIVATE -fno-sanitize=fuzzer-no-link,undefined)
target_link_options(requant_fuzz PRIVATE -fsanitize=fuzzer)
