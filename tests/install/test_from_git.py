"""pip builds and installs the last commit."""

import re

from harness.locations import UnavailableError
from install_support import BUILD, CHECKOUT, built, check_package, new_environment, run


def test_pip_installs_from_git(job, tmp_path_factory):
    """It takes the last commit. With our flags and folder names, ccache has its objects."""
    if not (CHECKOUT / ".git").exists():
        raise UnavailableError("needs a clone of the repository")
    cache = dict(re.findall(r"^(\w+):\w+=(.*)", built("CMakeCache.txt").read_text(), re.MULTILINE))
    kept = ("REQUANT_WERROR", "CMAKE_CXX_COMPILER", "CMAKE_CXX_COMPILER_LAUNCHER")
    programs = new_environment(tmp_path_factory.mktemp("git"))
    scratch = tmp_path_factory.mktemp("scratch")
    run(
        *(
            programs / "pip",
            "install",
            "--no-compile",
            "--no-cache-dir",
            f"git+{CHECKOUT.as_uri()}",
        ),
        CMAKE_ARGS=" ".join(f"-D{name}={cache[name]}" for name in kept if name in cache),
        SKBUILD_BUILD_DIR=BUILD.name,
        CCACHE_BASEDIR=scratch,
        TMPDIR=scratch,
    )
    check_package(programs, job)
