# Everything but oneDNN comes from the system. `./dev build` installs what is missing.

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(dmlc REQUIRED)
find_package(CLI11 REQUIRED)

# Debian's CMake files for these two refer to programs that their -dev packages do not install.
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)

include(${CMAKE_CURRENT_LIST_DIR}/OneDnn.cmake)
