#!/bin/sh
# Bring every scan of a dataset to 1 mm, with its labels on the very same grid.
# Usage: dataset_to_1mm.sh OUT_FOLDER
set -eu
examples=$(dirname "$0")
out=$1

# Stands in for a real dataset.
mkdir -p "$out/raw/images" "$out/raw/labels"
for subject in a b; do
    gzip -c "$examples/scan.nii" > "$out/raw/images/$subject.nii.gz"
    cp "$examples/labels.nii.gz" "$out/raw/labels/$subject.nii.gz"
done

resample resize "$out/raw/images" --spacing 1mm --method cubic -o "$out/images/" --skip-existing |
while read -r image; do
    # --like holds even where a mask was cropped, or saved in another orientation.
    resample resize "$out/raw/labels/$(basename "$image")" --like "$image" --method label \
        -o "$out/labels/" --skip-existing
done
