"""The commands as functions. Their signatures are spelled out, so that an editor can show them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

from numpy.typing import ArrayLike, DTypeLike

from resample_cli.images.arguments import (
    Channels,
    Counts,
    Crop,
    Frames,
    Numbers,
    PathLike,
    Source,
    Transforms,
    filter_of,
    text,
    transforms_of,
    whole,
)
from resample_cli.images.calls import CommandCall
from resample_cli.images.volume import Volume
from resample_cli.requests.grids import GridOptions
from resample_cli.requests.pyramid import Pyramid
from resample_cli.requests.resize import Convert, Resize
from resample_cli.requests.settings import DEFAULT_MEMORY
from resample_cli.requests.up3d import Up3d
from resample_cli.requests.upfirdn import Upfirdn
from resample_cli.requests.warp import Warping


def resize(
    source: Source,
    output: PathLike | None = None,
    *,
    scale: Numbers | None = None,
    size: Counts | None = None,
    spacing: Numbers | None = None,
    like: Source = None,
    deoblique: bool = False,
    orient: str | Sequence[str] | None = None,
    crop_or_pad: Counts | None = None,
    fill: float | Literal["edge"] | None = None,
    align: Literal["center", "origin", "corners", "edges"] | None = None,
    method: str | Sequence[str] | None = None,
    antialias: bool = True,
    nan: Literal["spread", "ignore"] = "spread",
    labels: bool = False,
    clip: Numbers | None = None,
    rescale: Numbers | None = None,
    dtype: DTypeLike | None = None,
    crop: Crop | None = None,
    crop_to: Source = None,
    margin: Numbers | None = None,
    time: Frames | None = None,
    channel: Channels | None = None,
    series: int | None = None,
    input_level: int | None = None,
    axes: str | None = None,
    input_spacing: Numbers | None = None,
    stack: bool = False,
    recursive: bool = False,
    include: str | Sequence[str] = (),
    compress: Literal["none", "deflate", "zstd", "lzw"] | None = None,
    chunks: Counts | None = None,
    ngff: Literal["0.4", "0.5"] | None = None,
    force: bool = False,
    skip_existing: bool = False,
    sidecars: bool = False,
    preview: PathLike | None = None,
    dry_run: bool = False,
    cluster: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str = DEFAULT_MEMORY,
    progress: Callable[[float], object] | None = None,
) -> Any:
    """Put an image on a new grid, with one interpolation. Values for each axis are X Y Z.

    Args:
        source: A path, a `Volume`, or an image of nibabel or SimpleITK.
        output: The file to write. Without it, nothing is written.
        scale, size, spacing: The new grid, by one value or one for each axis. A length is a
            number in the image's unit, or text such as "0.3um"; "iso" is the finest axis's.
        like: An image whose grid to take, by world coordinates.
        deoblique: Undo any tilt or shear.
        orient: Flip and permute the axes, as in "RAS" or "X,Z,Y".
        crop_or_pad: Last of all, this many voxels about the middle.
        fill: The value outside the input. The default is its nodata, or else 0.
        align: How the new grid lies on the old one.
        method: nearest, linear, cubic, lanczos, spline, area, sum, max or label; or one for each
            of the input's axes. The default is linear, or label for labels.
        antialias: Widen the filter when shrinking.
        nan: With "ignore", NaN and nodata do not spread.
        labels: The input holds labels.
        clip: Hold results within (low, high), or with "input" within the input's range.
        rescale: Map (low, high), or percentiles such as ("1%", "99%"), onto `dtype` or 0 to 1.
        dtype: Store real values in this type.
        crop: A slice or a (start, stop) for each axis.
        crop_to, margin: Crop to the box around a mask's non-zero voxels, grown by a length.
        time, channel: Which frames; which channels, by name or number.
        series, input_level: Which image of a file; which level of a pyramid.
        axes, input_spacing: What a file's axes and voxel size really are.
        stack: The source is a folder or a list of slices, which make one volume.
        recursive, include: Enter folders; take only the names that match these globs.
        compress, chunks, ngff: How a TIFF or an OME-Zarr is stored.
        force, skip_existing: Replace an output that exists; leave it as it is.
        sidecars: Copy .json and .bval, and turn .bvec to suit.
        preview: Draw before and after into this PNG file.
        dry_run: Plan and report, but write nothing.
        cluster: The address of a Dask scheduler.
        device: "auto", "cpu", "cuda" or "cuda:N". A `Volume` on a GPU stays there.
        threads, memory: How many cores to use; the budget for buffers, such as "512M".
        progress: It is called, from any thread, with the share that is done, up to 1.

    Returns:
        With `output`, a `Report`, or a list of them for a folder of images. Without it, an image
        of the source's kind, which for a path is a `Volume`.

    Raises:
        ResampleError: For any fault of the arguments or the input.
    """
    with CommandCall(locals()) as call:
        sizing = text(scale), text(size), text(spacing), align
        grid = GridOptions(*sizing, text(orient, ","), deoblique, text(crop_or_pad), text(fill))
        options = call.partner("like"), text(method), antialias
        return call.run(Resize(grid, *options, call.selection(), call.values()))


def convert(
    source: Source,
    output: PathLike | None = None,
    *,
    orient: str | Sequence[str] | None = None,
    crop_or_pad: Counts | None = None,
    fill: float | Literal["edge"] | None = None,
    labels: bool = False,
    clip: Numbers | None = None,
    rescale: Numbers | None = None,
    dtype: DTypeLike | None = None,
    crop: Crop | None = None,
    crop_to: Source = None,
    margin: Numbers | None = None,
    time: Frames | None = None,
    channel: Channels | None = None,
    series: int | None = None,
    input_level: int | None = None,
    axes: str | None = None,
    input_spacing: Numbers | None = None,
    stack: bool = False,
    recursive: bool = False,
    include: str | Sequence[str] = (),
    compress: Literal["none", "deflate", "zstd", "lzw"] | None = None,
    chunks: Counts | None = None,
    ngff: Literal["0.4", "0.5"] | None = None,
    force: bool = False,
    skip_existing: bool = False,
    sidecars: bool = False,
    preview: PathLike | None = None,
    dry_run: bool = False,
    cluster: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str = DEFAULT_MEMORY,
    progress: Callable[[float], object] | None = None,
) -> Any:
    """Select, turn, pad or store an image in another way, without interpolating.

    The arguments and the result are as for `resize`.
    """
    with CommandCall(locals()) as call:
        grid = text(orient, ","), text(crop_or_pad), text(fill)
        return call.run(Convert(*grid, call.selection(), call.values()))


def warp(
    source: Source,
    output: PathLike | None = None,
    *,
    transform: Transforms,
    like: Source = None,
    spacing: Numbers | None = None,
    method: str | None = None,
    antialias: bool = False,
    fill: float | Literal["edge"] | None = None,
    modulate: bool = False,
    nan: Literal["spread", "ignore"] = "spread",
    labels: bool = False,
    clip: Numbers | None = None,
    rescale: Numbers | None = None,
    dtype: DTypeLike | None = None,
    crop: Crop | None = None,
    crop_to: Source = None,
    margin: Numbers | None = None,
    time: Frames | None = None,
    channel: Channels | None = None,
    series: int | None = None,
    input_level: int | None = None,
    axes: str | None = None,
    input_spacing: Numbers | None = None,
    stack: bool = False,
    recursive: bool = False,
    include: str | Sequence[str] = (),
    compress: Literal["none", "deflate", "zstd", "lzw"] | None = None,
    chunks: Counts | None = None,
    ngff: Literal["0.4", "0.5"] | None = None,
    force: bool = False,
    skip_existing: bool = False,
    sidecars: bool = False,
    preview: PathLike | None = None,
    dry_run: bool = False,
    cluster: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str = DEFAULT_MEMORY,
    progress: Callable[[float], object] | None = None,
) -> Any:
    """Apply a registration's matrices and fields, with one interpolation.

    Args:
        transform: One, or a list in the order of antsApplyTransforms. Each is a path, with any
            prefix such as "inv:" or "fsl:", or a 4x4 array from the reference's RAS to the input's.
        like: The output's grid. The default is the one that the first transform states.
        spacing: Give that grid this voxel size.
        method: One for all axes, other than area, sum and max.
        antialias: Average where the new voxels are larger than the old.
        modulate: Multiply by the Jacobian's determinant, so that value times volume is kept.

    The other arguments, and the result, are as for `resize`.
    """
    with CommandCall(locals()) as call:
        options = call.partner("like"), text(spacing), method, antialias, text(fill), modulate
        return call.run(
            Warping(transforms_of(transform), *options, call.selection(), call.values())
        )


def up3d(
    source: Source,
    output: PathLike | None = None,
    *,
    scale: Numbers | None = None,
    size: Counts | None = None,
    dtype: DTypeLike | None = None,
    crop: Crop | None = None,
    crop_to: Source = None,
    margin: Numbers | None = None,
    time: Frames | None = None,
    channel: Channels | None = None,
    series: int | None = None,
    input_level: int | None = None,
    axes: str | None = None,
    input_spacing: Numbers | None = None,
    stack: bool = False,
    recursive: bool = False,
    include: str | Sequence[str] = (),
    compress: Literal["none", "deflate", "zstd", "lzw"] | None = None,
    chunks: Counts | None = None,
    ngff: Literal["0.4", "0.5"] | None = None,
    force: bool = False,
    skip_existing: bool = False,
    sidecars: bool = False,
    preview: PathLike | None = None,
    dry_run: bool = False,
    cluster: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str = DEFAULT_MEMORY,
    progress: Callable[[float], object] | None = None,
) -> Any:
    """Repeat voxels, bit for bit, by the rule of PyTorch's `nearest`.

    The arguments and the result are as for `resize`.
    """
    with CommandCall(locals()) as call:
        return call.run(Up3d(text(scale), text(size), call.selection()))


def upfirdn(
    source: Source,
    output: PathLike | None = None,
    *,
    filter: PathLike | ArrayLike,
    up: Counts = 1,
    down: Counts = 1,
    pad: Counts = "same",
    gain: float | Literal["auto"] = "auto",
    flip_filter: bool = False,
    edge: Literal["zero", "nearest", "reflect", "wrap"] = "zero",
    dtype: DTypeLike | None = None,
    crop: Crop | None = None,
    crop_to: Source = None,
    margin: Numbers | None = None,
    time: Frames | None = None,
    channel: Channels | None = None,
    series: int | None = None,
    input_level: int | None = None,
    axes: str | None = None,
    input_spacing: Numbers | None = None,
    stack: bool = False,
    recursive: bool = False,
    include: str | Sequence[str] = (),
    compress: Literal["none", "deflate", "zstd", "lzw"] | None = None,
    chunks: Counts | None = None,
    ngff: Literal["0.4", "0.5"] | None = None,
    force: bool = False,
    skip_existing: bool = False,
    sidecars: bool = False,
    preview: PathLike | None = None,
    dry_run: bool = False,
    cluster: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str = DEFAULT_MEMORY,
    progress: Callable[[float], object] | None = None,
) -> Any:
    """Upsample, filter and downsample every XY plane, as StyleGAN3's upfirdn2d does.

    Args:
        filter: Taps, 1-D or indexed [y, x]; a .npy file; or a name such as "lanczos".
        up, down: Whole factors: one for X and Y, or one for each axis.
        pad: "same", one number, (x, y) or (x0, x1, y0, y1). Below 0 crops.
        gain: A factor, or "auto" to keep the brightness.
        flip_filter: Correlate instead of convolving.
        edge: What lies outside the image.

    The other arguments, and the result, are as for `resize`.
    """
    with CommandCall(locals()) as call:
        numbers = text(up), text(down), text(pad), text(gain)
        return call.run(Upfirdn(filter_of(filter), *numbers, flip_filter, edge, call.selection()))


def pyramid(
    source: Source,
    output: PathLike | None = None,
    *,
    levels: int | None = None,
    method: str | None = None,
    nan: Literal["spread", "ignore"] = "spread",
    labels: bool = False,
    clip: Numbers | None = None,
    rescale: Numbers | None = None,
    dtype: DTypeLike | None = None,
    crop: Crop | None = None,
    crop_to: Source = None,
    margin: Numbers | None = None,
    time: Frames | None = None,
    channel: Channels | None = None,
    series: int | None = None,
    input_level: int | None = None,
    axes: str | None = None,
    input_spacing: Numbers | None = None,
    stack: bool = False,
    recursive: bool = False,
    include: str | Sequence[str] = (),
    compress: Literal["none", "deflate", "zstd", "lzw"] | None = None,
    chunks: Counts | None = None,
    ngff: Literal["0.4", "0.5"] | None = None,
    force: bool = False,
    skip_existing: bool = False,
    sidecars: bool = False,
    preview: PathLike | None = None,
    dry_run: bool = False,
    cluster: str | None = None,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str = DEFAULT_MEMORY,
    progress: Callable[[float], object] | None = None,
) -> Any:
    """Make the image at full size and at each smaller level.

    Args:
        levels: How many, with the full size. By default they go on until one fits a chunk.
        method: The default is area, or label for labels.

    The other arguments are as for `resize`. Without `output`, the result is a list of images.
    """
    with CommandCall(locals()) as call:
        return call.run(Pyramid(whole(levels, "levels"), method, call.selection(), call.values()))


def read(
    path: Source,
    *,
    orient: str | Sequence[str] | None = None,
    crop_or_pad: Counts | None = None,
    fill: float | Literal["edge"] | None = None,
    labels: bool = False,
    clip: Numbers | None = None,
    rescale: Numbers | None = None,
    dtype: DTypeLike | None = None,
    crop: Crop | None = None,
    crop_to: Source = None,
    margin: Numbers | None = None,
    time: Frames | None = None,
    channel: Channels | None = None,
    series: int | None = None,
    input_level: int | None = None,
    axes: str | None = None,
    input_spacing: Numbers | None = None,
    stack: bool = False,
    device: str = "auto",
    threads: int | None = None,
    memory: int | str = DEFAULT_MEMORY,
    progress: Callable[[float], object] | None = None,
) -> Volume:
    """An image, or a part of it, as real values. The arguments are as for `resize`."""
    with CommandCall({"source": path, **locals()}) as call:
        grid = text(orient, ","), text(crop_or_pad), text(fill)
        volume: Volume = call.run(Convert(*grid, call.selection(), call.values()), as_volume=True)
        return volume


def info(
    source: Source,
    *,
    crop: Crop | None = None,
    crop_to: Source = None,
    margin: Numbers | None = None,
    time: Frames | None = None,
    channel: Channels | None = None,
    series: int | None = None,
    input_level: int | None = None,
    axes: str | None = None,
    input_spacing: Numbers | None = None,
    stack: bool = False,
    recursive: bool = False,
    include: str | Sequence[str] = (),
) -> Any:
    """A `Report` on an image or a part of it, from its header alone; a list for a folder.

    The arguments are as for `resize`.
    """
    with CommandCall(locals()) as call:
        return call.describe(Convert(selection=call.selection()))
