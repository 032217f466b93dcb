# Sourced from the repository's root. `use_environment EXTRAS` makes and activates .venv.

use_environment() {
    [ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
    PATH="$PWD/.venv/bin:$PATH"
    # Python files are used in place; only new dependencies or C++ call for another install.
    stamp=".venv/installed-$1"
    if [ ! -f "$stamp" ] || [ -n "$(find pyproject.toml CMakeLists.txt kernels/cpu -newer "$stamp")" ]
    then
        echo "Installing into .venv, which takes a minute or two." >&2
        python -m pip install --quiet --editable ".${1:+[$1]}"
        touch "$stamp"
    fi
}
