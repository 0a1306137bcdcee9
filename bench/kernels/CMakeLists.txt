find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  return()
endif()

add_executable(requant_kernel_bench ceilings.cc layers.cc)
target_include_directories(requant_kernel_bench
                           PRIVATE $<TARGET_PROPERTY:requant_kernel,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(requant_kernel_bench PRIVATE requant fmt::fmt benchmark::benchmark)

# The speed benchmark compiles this itself. As a target, it is linted.
add_library(requant_hide_vnni OBJECT EXCLUDE_FROM_ALL ../speed/hide_vnni.cc)
