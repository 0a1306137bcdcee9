# shellcheck shell=bash
# The benchmarks, each in the environments of its peers.

use_mxnet() {
  need_venv
  need_mxnet_libraries
  install_missing
  local python
  python=$(oracle_python) || fail "$no_oracle"
  use_environment oracle "$python" "$oracle_requirements"
}

use_package() {
  need_venv
  need_python_headers
  install_missing
  install_package
}

dev_bench() {
  dev_build
  case ${1:-} in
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
        OMP_NUM_THREADS=$threads PYTHONPATH=build/package "$venv/bin/python" bench/plugin_vs_mxnet.py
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
