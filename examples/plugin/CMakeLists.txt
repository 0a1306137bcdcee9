cmake_minimum_required(VERSION 3.22)
project(signed_sqrt CXX)

if(NOT TARGET requant::plugin)
  find_package(requant REQUIRED)
endif()

add_library(signed_sqrt MODULE signed_sqrt.cc)
target_link_libraries(signed_sqrt PRIVATE requant::plugin)
