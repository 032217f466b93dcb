from contextlib import closing
from typing import Annotated, cast

from resample_cli.cli import common as options
from resample_cli.cli import parsing
from resample_cli.cli.common import GRID, Common, option, with_common_options
from resample_cli.cli.execute import execute
from resample_cli.core.errors import UsageError
from resample_cli.core.grid import ALIGNS, Align
from resample_cli.core.resize import METHODS, check_methods
from resample_cli.core.units import parse_number
from resample_cli.formats.base import Reader, ReadOptions, ignore
from resample_cli.pipeline.job import open_input
from resample_cli.pipeline.resizing import Like, Resize
from resample_cli.pipeline.result import explain
from resample_cli.pipeline.sizing import Scale, Size, Spacing
from resample_cli.pipeline.tasks import Naming, Task

EXAMPLES = (
    "resample resize ct.nii.gz --spacing 1mm --method cubic",
    "resample resize mask.nii.gz --like ct_resize.nii.gz --method label",
    "resample resize slices/ --stack --scale 1/4 -o small.ome.tif",
)

_METHOD = "Method"


@with_common_options
def command(
    common: Common,
    scale: options.Scale = None,
    size: options.Size = None,
    spacing: Annotated[
        str | None,
        option(GRID, "--spacing", "D...", "A voxel size such as 1mm, or iso for the finest axis."),
    ] = None,
    like: Annotated[
        str | None, option(GRID, "--like", "REF", "Take this image's grid, by world coordinates.")
    ] = None,
    align: Annotated[
        str | None, option(GRID, "--align", "RULE", "center (the default), origin or corners.")
    ] = None,
    fill: Annotated[
        str | None, option(GRID, "--fill", "V", "With --like, the value outside. Default: 0.")
    ] = None,
    method: Annotated[
        str | None,
        option(
            _METHOD,
            "--method",
            "M...",
            f"{', '.join(METHODS)}; or one for each axis. "
            "Default: linear, or label for a file that says it holds labels.",
            autocompletion=lambda: list(METHODS),
        ),
    ] = None,
    no_antialias: Annotated[
        bool, option(_METHOD, "--no-antialias", None, "Do not widen the filter when shrinking.")
    ] = False,
) -> None:
    """Put an image on a new grid: by scale, size, voxel spacing, or like another image."""
    parsing.only_one({"--scale": scale, "--size": size, "--spacing": spacing, "--like": like})
    rule = cast(Align, "center" if align is None else parsing.choice(align, "--align", ALIGNS))
    if like is not None and align is not None:
        raise UsageError("--like places voxels by world coordinates, so leave out --align.")
    if spacing is not None and rule != "center":
        raise UsageError(f"--align {rule} does not go with --spacing; use --size or --scale.")
    if fill is not None and like is None:
        raise UsageError("--fill only applies with --like; leave it out.")
    methods = () if method is None else tuple(parsing.per_axis(method, "--method"))
    with parsing.blaming("--method"):
        check_methods(methods)

    kept: list[str] = []
    sizing: Scale | Size | Spacing | Like
    if like is not None:
        reference = _open_reference(like)
        sizing, kept = Like(reference.image, _fill(fill)), [like, *map(str, reference.files)]
    elif spacing is not None:
        sizing = Spacing("iso" if spacing == "iso" else parsing.lengths(spacing, "--spacing"))
    elif size is not None:
        sizing = Size(parsing.sizes(size), rule)
    else:
        sizing = Scale(parsing.scales(scale or ""), rule)
    naming = Naming.parse(common.output, "resize")
    execute(common, Resize(sizing, methods, not no_antialias), naming, kept)


def _open_reference(path: str) -> Reader:
    """Only its header is wanted."""
    try:
        with closing(open_input(Task(path), ReadOptions(), ignore)) as reader:
            has_geometry = reader.image.affine is not None
    except Exception as error:
        raise UsageError(f"--like {path}: {explain(error, path)}") from None
    if not has_geometry:
        raise UsageError(f"--like {path}: it has no position or voxel size; use --size instead.")
    return reader


def _fill(text: str | None) -> float:
    if text is not None and text.lower() == "nan":
        return float("nan")
    value = parse_number("0" if text is None else text, "--fill")
    # A label too large for a float stays exact.
    return int(value) if value.denominator == 1 and abs(value) < 1 << 64 else float(value)
