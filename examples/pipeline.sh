#!/bin/sh
# Output paths go to stdout, so one command feeds the next.
# Usage: pipeline.sh OUT_FOLDER
set -eu

find "$(dirname "$0")" -maxdepth 1 \( -name '*.nii' -o -name '*.tif' \) |
    resample up3d --files-from - --scale 2 -o "$1/{stem}_2x{ext}" --force --quiet |
    resample info --files-from - --json
