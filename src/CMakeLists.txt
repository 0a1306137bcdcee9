requant_add_layer(core USES OpenMP::OpenMP_CXX Threads::Threads)
target_link_libraries(requant_core PUBLIC fmt::fmt)

requant_add_layer(graph ON core USES ${CMAKE_DL_LIBS})
target_link_libraries(requant_graph PUBLIC dmlc::dmlc)
target_compile_definitions(requant_graph PRIVATE REQUANT_VERSION="${PROJECT_VERSION}")

requant_add_layer(io ON graph USES nlohmann_json::nlohmann_json PkgConfig::zip ZLIB::ZLIB JPEG::JPEG
                                   PNG::PNG)

# Shared, so that plugins register their operators in the one registry.
get_property(layers GLOBAL PROPERTY requant_layers)
add_library(requant SHARED)
target_link_libraries(requant PRIVATE ${layers})
target_include_directories(requant PUBLIC ${PROJECT_SOURCE_DIR}/include)
