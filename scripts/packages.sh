# shellcheck shell=bash
# The system's packages. A command says what it needs, and then calls install_missing.

readonly libraries=(libcli11-dev libdmlc-dev libfmt-dev libhwy-dev libjpeg-dev libkissfft-dev libonnx-dev
  libpng-dev libprotobuf-dev libstb-dev libtiff-dev libwebp-dev libzip-dev nlohmann-json3-dev
  zlib1g-dev)

missing=()

has_command() { command -v "$1" >/dev/null; }

need_packages() {
  has_command dpkg-query || return 0
  local package
  for package in "$@"; do
    dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -x installed >/dev/null || missing+=("$package")
  done
}

# These two also accept a program or module that did not come from apt.
need_command() { has_command "$1" || missing+=("${2:-$1}"); }
need_python_module() { python3 -c "import $1" 2>/dev/null || missing+=("$2"); }

need_build_tools() {
  need_command "${CXX:-c++}" g++
  need_command cmake
  need_command ninja ninja-build
  need_command pkg-config
  need_python_module pip python3-pip  # CMake fetches oneDNN with it.
  need_packages "${libraries[@]}"
  [[ $(uname -m) == x86_64 ]] || need_packages libdnnl-dev
}

need_googletest() { need_packages libgmock-dev libgtest-dev; }
need_venv() { need_python_module ensurepip python3-venv; }
need_python_headers() {
  [[ -e $(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h ]] ||
    missing+=(python3-dev)
}

# Sets `llvm` to the ending of Clang's programs. Version 22 is taken where apt has it: its clang-tidy
# leaves system headers alone, and so is three times as fast as Debian 12's default.
need_clang() {
  llvm=
  if has_command clang++-22 || apt-cache show clang-22 &>/dev/null; then llvm=-22; fi
  need_command "clang++$llvm" "clang$llvm"
  need_packages "libomp$llvm-dev"  # Clang cannot parse GCC's omp.h.
  need_packages "libclang-rt$llvm-dev"  # It has the sanitizers' headers, which every build includes.
}

install_missing() {
  ((${#missing[@]})) || return 0
  has_command apt-get || fail "there is no apt here. Install the equivalents of: ${missing[*]}"
  # The lock lets several commands of this script run at once.
  local apt=(flock /var/lib/apt env DEBIAN_FRONTEND=noninteractive apt-get -qq -o Dpkg::Use-Pty=0)
  if ((EUID != 0)); then
    has_command sudo || fail "as root, run: apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  say "installing with apt: ${missing[*]}"
  "${apt[@]}" update || say "apt could not update every list; trying with those it has"
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" >/dev/null ||
    fail "apt could not install them. On Ubuntu, some are in the 'universe' component"
  missing=()
}

# use_arm_sysroot sets `sysroot` to a folder of unpacked arm64 packages. apt keeps its lists for them
# in a scratch folder, so that the machine's own packages are not touched.
use_arm_sysroot() {
  local packages=("${libraries[@]}" libdnnl-dev libgmock-dev libgomp1 libgtest-dev) hash
  hash=$(sha256sum <<<"${packages[*]}")
  sysroot=$cache/arm64-${hash:0:12}
  [[ -e $sysroot ]] && return
  say "unpacking into $sysroot: ${packages[*]}"
  local scratch package link
  mkdir -p "$cache"
  scratch=$(mktemp -d "$sysroot.XXXXXX")
  mkdir -p "$scratch"/{lists,archives}/partial
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State=$scratch" -o Dir::State::status=/dev/null -o "Dir::Cache=$scratch"
    -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
  "${apt[@]}" update || say "apt could not update every list; trying with those it has"
  "${apt[@]}" install --download-only --no-install-recommends "${packages[@]}" ||
    { rm -r "$scratch" && fail "apt's sources have no arm64 packages. Debian's do"; }
  for package in "$scratch"/archives/*.deb; do dpkg-deb --extract "$package" "$scratch/root"; done
  # Absolute links would lead out of the folder.
  find "$scratch/root" -lname '/*' | while read -r link; do
    ln -sfn "$sysroot$(readlink "$link")" "$link"
  done
  mv -T "$scratch/root" "$sysroot"
  rm -r "$scratch"
}
