# The native module, and what the wheel holds beside it.

find_package(Python 3.10 COMPONENTS Interpreter Development.Module NumPy)
if(NOT Python_FOUND)
  message(FATAL_ERROR "The Python package needs Python 3.10 or newer with its headers, and NumPy. "
                      "On Debian and Ubuntu:\n  sudo apt-get install python3-dev")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(requant_python NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(requant_python PRIVATE requant Python::NumPy fmt::fmt)
# nanobind's own sources are not held to our warnings.
target_compile_options(nanobind-static PRIVATE -w)

set_target_properties(requant_python PROPERTIES OUTPUT_NAME _core INSTALL_RPATH $ORIGIN/lib)
set_target_properties(requant_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
set_target_properties(requant PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS requant_python DESTINATION requant COMPONENT python)
install(TARGETS requant_cli DESTINATION requant/bin COMPONENT python)
install(TARGETS requant DESTINATION requant/lib COMPONENT python)

if(dnnl_FOUND)
  # The user's own oneDNN stays where it is.
  set_target_properties(requant PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
else()
  install(FILES ${onednn_prefix}/lib/libdnnl.so.3 DESTINATION requant/lib COMPONENT python)
  install(FILES ${onednn_prefix}/share/doc/onednn/LICENSE
                ${onednn_prefix}/share/doc/onednn/THIRD-PARTY-PROGRAMS
          DESTINATION requant/licenses/onednn COMPONENT python)
endif()
