find_package(GTest REQUIRED)

set(REQUANT_TEST_FOLDERS . CACHE STRING "The folders under tests/ whose C++ tests are built")

# The tests see the headers of every layer, and link to the library that users get.
list(TRANSFORM REQUANT_TEST_FOLDERS APPEND /*_test.cc OUTPUT_VARIABLE patterns)
list(TRANSFORM patterns REPLACE "^\\./" "")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns} support/*.cc)
add_executable(requant_tests ${sources})
target_include_directories(requant_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}
                                                 ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(requant_tests PRIVATE requant fmt::fmt dmlc::dmlc Threads::Threads
                                            ZLIB::ZLIB JPEG::JPEG GTest::gmock GTest::gtest_main)
# In one file alone, so that ccache serves the others to every checkout.
set_source_files_properties(support/checkout.cc
                            PROPERTIES COMPILE_DEFINITIONS REQUANT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Optimizing the tests would take far longer than it saves.
target_compile_options(requant_tests PRIVATE -O0)
requant_compile_in_batches(requant_tests)

include(GoogleTest)
gtest_discover_tests(requant_tests DISCOVERY_TIMEOUT 60)

# It links only with -DREQUANT_SANITIZE=address. Other builds list it for clang-tidy.
add_subdirectory(fuzz EXCLUDE_FROM_ALL)
