cmake_minimum_required(VERSION 3.22)
project(example_quantize CXX)

if(NOT TARGET requant::requant)
  find_package(requant REQUIRED)
endif()

add_executable(example_quantize quantize.cc)
target_link_libraries(example_quantize PRIVATE requant::requant)
