# What `cmake --install` writes. The Python package is the same tree, with its modules at the top.

include(CMakePackageConfigHelpers)

set_target_properties(requant requant_predict requant_mxnet PROPERTIES INSTALL_RPATH $ORIGIN)
set_target_properties(requant_cli PROPERTIES INSTALL_RPATH $ORIGIN/../lib EXPORT_NAME program)
set_target_properties(requant_runtime_library PROPERTIES EXPORT_NAME runtime)
set_target_properties(requant_predict PROPERTIES EXPORT_NAME predict)
set_target_properties(requant_plugin PROPERTIES EXPORT_NAME plugin)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME requant)
install(TARGETS requant requant_runtime_library requant_cli requant_predict requant_plugin EXPORT requant
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS requant_mxnet DESTINATION lib)
install(EXPORT requant NAMESPACE requant:: FILE requant-config.cmake DESTINATION lib/cmake/requant)
write_basic_package_version_file(requant-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/requant-config-version.cmake DESTINATION lib/cmake/requant)

function(requant_install_pkg_config name description libs)
  list(JOIN ARGN " " cflags)
  configure_file(cmake/requant.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION lib/pkgconfig)
endfunction()
requant_install_pkg_config(requant "Quantizes MXNet and ONNX models to int8, and runs them" -lrequant)
requant_install_pkg_config(requant-runtime "Runs float and int8 models" -lrequant_runtime)
requant_install_pkg_config(requant-predict "MXNet's C predict interface" -lrequant_predict)
requant_install_pkg_config(
  requant-plugin "What a plugin of requant is built with" "-lrequant_runtime -lrequant"
  [[-isystem ${includedir}/requant/third_party]] -DFMT_HEADER_ONLY -DDMLC_CORE_USE_CMAKE)

install(DIRECTORY include/requant ${PROJECT_BINARY_DIR}/include/requant DESTINATION include)
# A plugin needs the very versions that the library was built with.
find_path(dmlc_headers dmlc/parameter.h REQUIRED)
find_path(fmt_headers fmt/core.h REQUIRED)
install(DIRECTORY ${dmlc_headers}/dmlc ${fmt_headers}/fmt DESTINATION include/requant/third_party)

set(licenses share/doc/requant)
install(FILES LICENSE NOTICE DESTINATION ${licenses})
configure_file(cmake/InstallNotices.cmake.in InstallNotices.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/InstallNotices.cmake)

if(dnnl_FOUND)
  # The user's own oneDNN stays where it is.
  set_target_properties(requant_runtime_library PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
else()
  install(FILES ${onednn_prefix}/lib/libdnnl.so.3 DESTINATION lib/requant COMPONENT onednn)
  set_target_properties(requant_runtime_library PROPERTIES INSTALL_RPATH $ORIGIN/requant)
  install(FILES ${onednn_prefix}/share/doc/onednn/LICENSE
                ${onednn_prefix}/share/doc/onednn/THIRD-PARTY-PROGRAMS
          DESTINATION ${licenses}/onednn)
endif()
