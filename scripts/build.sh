# shellcheck shell=bash
# Building the program, the Python package and the wheel.

# So that ccache serves a copy of the sources in another folder, as the test of pip's git install needs.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
export CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime,time_macros

configure() {
  local folder=$1 options=(--no-warn-unused-cli "-DPython3_EXECUTABLE=$(command -v python3)")
  shift
  options+=(-DREQUANT_BUILD_PYTHON=OFF)  # install_package leaves it on.
  # A folder that plain cmake made keeps its generator.
  [[ -e $folder/CMakeCache.txt ]] || options+=(-G Ninja)
  if has_command ccache; then options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=ccache); fi
  if [[ -v REQUANT_WERROR ]]; then options+=("-DREQUANT_WERROR=$REQUANT_WERROR"); fi
  cmake -S . -B "$folder" "${options[@]}" "$@" >&2
}

configure_with_clang() {
  configure "$1" "-DCMAKE_C_COMPILER=clang$llvm" "-DCMAKE_CXX_COMPILER=clang++$llvm" \
    -DREQUANT_BUILD_TESTS=ON --log-level=WARNING "${@:2}"
}

# build_program [TARGET...]
build_program() {
  configure build
  cmake --build build --parallel "$jobs" --target requant_cli "$@" >&2
}

# pip_in_build PYTHON ARG... has pip build in our own folder, so that the library is compiled once.
pip_in_build() {
  rm -f build/.skbuild-info.json  # Or a build from another environment clears CMake's settings.
  CMAKE_GENERATOR=$(sed -n 's/^CMAKE_GENERATOR:INTERNAL=//p' build/CMakeCache.txt) \
    CMAKE_BUILD_PARALLEL_LEVEL=$jobs "$1" -m pip "${@:2}" --quiet --disable-pip-version-check \
    --no-build-isolation --no-cache-dir --no-deps --config-settings=build-dir=build . >&2
}

# Installs the Python package into the environment of its own tests, and sets `venv`.
install_package() {
  use_package_tools
  say "installing the Python package into $venv"
  pip_in_build "$venv/bin/python" install --force-reinstall --no-compile
  # The package alone, without this environment's NumPy 2, for use beside the peers.
  rm -rf build/package && mkdir build/package
  ln -s "$venv"/lib/python*/site-packages/requant build/package/
}

# make_wheel FOLDER PYTHON. auditwheel copies in each library that not every Linux has, under a
# name that no other package's copy can have. So oneDNN is left for it to add.
make_wheel() {
  local venv
  use_environment wheel python3 python/wheel-requirements.txt
  rm -rf build/plain-wheel
  pip_in_build "$2" wheel --wheel-dir build/plain-wheel \
    --config-settings='install.components=python;requant'
  local onednn
  onednn=$(ldd build/lib/librequant.so | sed -n 's|.*=> \(.*\)/libdnnl.*|\1|p')
  LD_LIBRARY_PATH=$onednn PATH=$venv/bin:$PATH auditwheel repair -w "$1" build/plain-wheel/*.whl
}

dev_build() {
  need_build_tools
  install_missing
  build_program requant_mxnet requant_predict
}

dev_demo() {
  need_build_tools
  need_packages dataset-fashion-mnist
  install_missing
  build_program
  python3 examples/fashion_mnist/demo.py build/bin/requant build/demo
}

dev_wheel() {
  need_venv
  need_python_headers
  dev_build
  local python venv
  for python in "${@:-python3}"; do
    has_command "$python" || fail "there is no program '$python'. Name a Python of 3.10 or newer"
    use_environment wheel "$python" python/wheel-requirements.txt
    make_wheel dist "$venv/bin/python"
  done
}
