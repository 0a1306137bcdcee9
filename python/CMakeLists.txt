# The native module, and what the wheel holds beside it.

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(requant_python STABLE_ABI NB_SUPPRESS_WARNINGS ${sources})
requant_compile_in_batches(requant_python)
target_link_libraries(requant_python PRIVATE requant Python::NumPy fmt::fmt)
# nanobind's own sources are not held to our warnings. Its target's name depends on the ABI.
get_target_property(nanobind_target requant_python LINK_LIBRARIES)
list(FILTER nanobind_target INCLUDE REGEX ^nanobind)
target_compile_options(${nanobind_target} PRIVATE -w)

add_dependencies(requant_python requant_mxnet requant_predict)

set_target_properties(requant_python PROPERTIES OUTPUT_NAME _core INSTALL_RPATH $ORIGIN/lib)

set(in_wheels COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS requant_python DESTINATION . ${in_wheels})
file(GLOB nanobind_license ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
# robin-map's notice is at the top of its header.
install(FILES ${nanobind_license} ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h
        DESTINATION ${licenses}/nanobind ${in_wheels})
