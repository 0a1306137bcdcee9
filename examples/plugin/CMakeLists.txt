cmake_minimum_required(VERSION 3.22)
project(plugins CXX)

if(NOT TARGET requant::plugin)
  find_package(requant REQUIRED)
endif()

foreach(name signed_sqrt khatri_rao)
  add_library(${name} MODULE ${name}.cc)
  target_link_libraries(${name} PRIVATE requant::plugin)
endforeach()
