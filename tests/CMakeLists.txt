find_package(GTest REQUIRED)

set(REQUANT_TEST_FOLDER "" CACHE STRING "The folder under tests/ whose C++ tests are built; empty for all")

# The tests see the headers of every layer, and link to the library that users get.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${REQUANT_TEST_FOLDER}/*_test.cc
     support/*.cc)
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
