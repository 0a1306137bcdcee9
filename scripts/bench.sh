# shellcheck shell=bash
# The benchmarks, each in the environments of its peers.

# Sets `venv` to the peers' environment, and lets it see our package.
use_package() {
  need_venv
  need_python_headers
  install_missing
  install_package
  use_pytorch
  export PYTHONPATH=$PWD/build/package
}

dev_bench() {
  dev_build
  case ${1:-} in
    kernels)
      need_googletest
      need_packages libbenchmark-dev
      install_missing
      configure build -DREQUANT_BUILD_TESTS=ON
      build_program requant_kernel_bench
      build/bin/requant_kernel_bench "${@:2}"
      ;;
    threads)
      use_package
      "$venv/bin/python" bench/beside_a_busy_process.py "${@:2}"
      ;;
    ops)
      use_package
      "$venv/bin/python" bench/ops_vs_pytorch.py "${@:2}"
      ;;
    accuracy)
      use_mxnet
      local mxnet_python=$venv/bin/python
      use_package
      "$venv/bin/python" bench/accuracy_vs_peers.py --mxnet-python "$mxnet_python" "${@:2}"
      ;;
    plugin)
      use_package
      use_mxnet
      local threads
      for threads in 1 2; do
        OMP_NUM_THREADS=$threads "$venv/bin/python" bench/plugin_vs_mxnet.py
      done
      ;;
    float)
      use_package
      "$venv/bin/python" bench/int8_vs_float.py
      ;;
    shapes)
      use_package
      "$venv/bin/python" bench/changing_shapes.py
      ;;
    decoders)
      need_venv
      need_python_headers
      need_packages espeak-ng
      install_missing
      install_package
      CMAKE_ARGS=-DLLAVA_BUILD=OFF use_environment decoders python3 bench/decoders/requirements.txt
      PYTHONPATH=$PWD/build/package "$venv/bin/python" bench/decoders_vs_peers.py "${@:2}"
      ;;
    export)
      use_mxnet
      local model
      model=$(cd bench && "$venv/bin/python" -c 'from harness import resnet; print(resnet.resnet_file(50))')
      use_package
      "$venv/bin/python" bench/export_vs_onnxruntime.py "$model" "${@:2}"
      ;;
    *)
      use_mxnet
      local pythons=(--mxnet-python "$venv/bin/python")
      PIP_NO_DEPS=1 use_environment ncnn python3 bench/speed/ncnn-requirements.txt
      pythons+=(--ncnn-python "$venv/bin/python")
      use_package
      "$venv/bin/python" bench/speed_vs_peers.py "${pythons[@]}" "$@"
      ;;
  esac
}
