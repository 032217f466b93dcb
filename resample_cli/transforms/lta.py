"""FreeSurfer's LTA files, which push `src` to `dst` and state the grids of both."""

import re

import numpy as np

from resample_cli.core.errors import ResampleError
from resample_cli.formats.image import Image, Matrix
from resample_cli.transforms import geometry
from resample_cli.transforms.stated_numbers import counted, numbers, shown
from resample_cli.transforms.transform import Transform
from resample_cli.transforms.whole_files import CUT_SHORT

_VOXELS, _RAS = "0", "1"


def read_lta(text: str) -> Transform:
    text = re.sub(r"#.*", "", text)
    head, *volumes = re.split(r"^[ \t]*(src|dst) volume info", text, maxsplit=2, flags=re.MULTILINE)
    kind, count = _value(head, "type"), _value(head, "nxforms")
    if kind not in (_VOXELS, _RAS):
        raise ResampleError(
            f"it is an LTA of type {shown(kind)}, and only 0 and 1 are read; convert it with "
            "lta_convert."
        )
    if count != "1":
        raise ResampleError(f"it is an LTA of {shown(count)} matrices, and only one is read.")
    rows = re.search(r"^[ \t]*1[ \t]+4[ \t]+4[ \t]*\n(.*)", head, re.MULTILINE | re.DOTALL)
    if not rows or volumes[::2] != ["src", "dst"]:
        raise ResampleError(f"it lacks its matrix, or its src or dst volume, {CUT_SHORT}")
    push = counted(numbers(rows[1], "its matrix"), 16, "its matrix").reshape(4, 4)
    pull = geometry.inverse(geometry.checked_matrices(push))
    source, target = _volume(volumes[1], "src"), _volume(volumes[3], "dst")
    if kind == _VOXELS:
        if source is None or target is None:
            raise ResampleError(
                "it maps voxels, but calls the geometry of a volume invalid; add that with "
                "lta_convert --src and --trg."
            )
        assert source.affine is not None and target.affine is not None
        pull = source.affine @ pull @ geometry.inverse(target.affine)
    return Transform((geometry.linear(pull),), "FreeSurfer", grid=target, source_grid=source)


def _value(section: str, key: str) -> str:
    line = re.search(rf"^[ \t]*{key}[ \t]*=(.*)", section, re.MULTILINE)
    if not line:
        raise ResampleError(f"it lacks a line '{key} =', {CUT_SHORT}")
    return line[1].strip()


def _volume(section: str, name: str) -> Image | None:
    def triple(key: str) -> Matrix:
        what = f"the {key} of its {name}"
        return counted(numbers(_value(section, key), what), 3, what)

    if _value(section, "valid") == "0":
        return None
    size = geometry.grid_size(triple("volume"), f"its {name} volume")
    columns = np.column_stack([triple(f"{axis}ras") for axis in "xyz"]) * triple("voxelsize")
    # FreeSurfer's centre is voxel n / 2, which is half a voxel past the middle.
    origin = triple("cras") - columns @ size / 2
    return geometry.stated_grid(size, geometry.affine_from(columns, origin))
