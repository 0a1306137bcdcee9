# requant_add_library(TARGET LAYERS layers...)
#
# Links layers into a shared library. A release may add a field to a struct of options, so each has
# a SONAME of its own.
function(requant_add_library target)
  cmake_parse_arguments(library "" "" LAYERS ${ARGN})
  list(TRANSFORM library_LAYERS PREPEND requant_)
  add_library(${target} SHARED)
  set_target_properties(${target} PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_link_libraries(${target} PRIVATE ${library_LAYERS})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${target} INTERFACE $<INSTALL_INTERFACE:cxx_std_17>)
  target_link_options(${target} PRIVATE LINKER:--as-needed
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  # A call of a higher layer fails here. A sanitizer's runtime comes only with the program.
  if(NOT REQUANT_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()

# requant_reexport(TARGET LOWER)
#
# Lets a program call the functions of LOWER though it names only TARGET, as in -lrequant. The linker
# does not look into a library's dependencies, so TARGET gets a function of each name, which jumps to
# LOWER's. The usual ways fail for dlopen: it cannot read a linker script, and after it has opened an
# ELF filter, glibc 2.36 cannot unwind an exception.
function(requant_reexport target lower)
  get_target_property(objects ${lower} LINK_LIBRARIES)
  list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
  set(script ${PROJECT_SOURCE_DIR}/cmake/WriteForwarders.cmake)
  set(aliases ${CMAKE_CURRENT_BINARY_DIR}/aliases.ld)
  set(forwarders ${CMAKE_CURRENT_BINARY_DIR}/forwarders.c)
  add_custom_command(
    OUTPUT ${aliases} ${forwarders} DEPENDS ${objects} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -Dnm=${CMAKE_NM} "-Dobjects=${objects}" -Daliases=${aliases}
            -Dforwarders=${forwarders} -P ${script})

  target_sources(${lower} PRIVATE ${aliases})
  set_property(TARGET ${lower} APPEND PROPERTY LINK_DEPENDS ${aliases})
  # LOWER's own calls need no detour.
  target_link_options(${lower} PRIVATE ${aliases} LINKER:-Bsymbolic-functions)

  target_sources(${target} PRIVATE ${forwarders})
  # This makes each a bare jump, which leaves the arguments and the result as they are.
  set_source_files_properties(${forwarders} PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")
  target_link_libraries(${target} PUBLIC ${lower})
endfunction()
