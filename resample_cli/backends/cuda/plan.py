"""The stages of any operation."""

from resample_cli.backends.cuda.filter2d import filter_stage, separable_filter_stage
from resample_cli.backends.cuda.gather import GatherStage
from resample_cli.backends.cuda.largest import LargestStage
from resample_cli.backends.cuda.separable import separable_stages
from resample_cli.backends.cuda.stage import Stage, Voxel
from resample_cli.backends.cuda.vote import VoteStage
from resample_cli.backends.cuda.warp import DisplaceStage, WarpStage
from resample_cli.core.errors import ResampleError
from resample_cli.core.operations import Filter2D, Gather, Largest, Operation, Separable, Vote
from resample_cli.core.points import Displace

# Kernels count along an axis in 32 bits, with room for a halo.
LONGEST_AXIS = 10**9
LONGEST_ROW_BYTES = 2 * 10**9


def plan_stages(operation: Operation, voxel: Voxel) -> list[Stage]:
    _check_lengths(operation.source_shape, voxel.samples, voxel.source.itemsize)
    _check_lengths(operation.shape, voxel.samples, voxel.target.itemsize)
    voxel = voxel._replace(has_long_sums=operation.has_long_sums)
    if isinstance(operation, Gather):
        return [GatherStage(operation, voxel)]
    if isinstance(operation, Separable):
        stage = separable_filter_stage(operation, voxel)
        return [stage] if stage else separable_stages(operation, voxel)
    if isinstance(operation, Largest):
        return [LargestStage(operation, voxel)]
    if isinstance(operation, Vote):
        return [VoteStage(operation, voxel)]
    if isinstance(operation, Filter2D):
        return [filter_stage(operation, voxel)]
    if isinstance(operation, Displace):
        return [DisplaceStage(operation, voxel)]
    return [WarpStage(operation, voxel)]


def _check_lengths(shape: tuple[int, ...], samples: int, itemsize: int) -> None:
    row = shape[-1] * samples
    if max(*shape, row) > LONGEST_AXIS or row * itemsize > LONGEST_ROW_BYTES:
        raise ResampleError(
            f"an image of {' x '.join(f'{n:,}' for n in shape[::-1])} is past the GPU's limits of "
            f"{LONGEST_AXIS:,} values along an axis and {LONGEST_ROW_BYTES:,} bytes in a row; "
            "run it on the CPU."
        )
