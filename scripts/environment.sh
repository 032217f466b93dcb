# Sourced from the repository's root.

# `use_environment [EXTRA ...]` makes and activates .venv.
use_environment() {
    [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
    PATH="$PWD/.venv/bin:$PATH"
    # Python files are used in place; only new dependencies or C++ call for another install.
    stamp=".venv/installed-$*"
    if [ ! -f "$stamp" ] || [ -n "$(find pyproject.toml CMakeLists.txt kernels/cpu -newer "$stamp")" ]
    then
        echo "Installing into .venv. The first time, compiling takes a few minutes." >&2
        python scripts/requirements.py "$@" > .venv/requirements.txt
        python -m pip install --quiet --requirement .venv/requirements.txt scikit-build-core cmake ninja
        # An isolated build would start afresh each time. This one compiles only what has changed.
        python -m pip install --quiet --no-deps --no-build-isolation --editable .
        touch "$stamp"
    fi
}

# After `use_compiler_cache FOLDER`, builds below that folder share their objects with other builds
# of the same sources and flags, wherever those ran. Without ccache, each compiles its own.
use_compiler_cache() {
    CMAKE_CXX_COMPILER_LAUNCHER=$(command -v ccache || true)
    export CMAKE_CXX_COMPILER_LAUNCHER CCACHE_BASEDIR="$1" CCACHE_NOHASHDIR=1
}
