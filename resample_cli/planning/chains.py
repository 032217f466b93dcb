"""Bring a chain's links into the form that is sampled: matrices and fields by turns."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from resample_cli.core import affine
from resample_cli.core.points import Displace
from resample_cli.formats.image import Matrix
from resample_cli.transforms.links import Deformation, Linear, Link, merged

# Outputs that lie this near to a field's nodes are on them, and then draw on no others.
_SAME_NODE = 2e-5


def single(matrix: Matrix) -> Linear:
    return Linear(matrix[None])


def joined(links: Iterable[Link]) -> tuple[Link, ...]:
    """There is one `Linear` before each field, and one at the end."""
    identity = single(np.eye(4))
    return merged([identity, *(each for link in links for each in (link, identity))])


def ending_in_voxels(links: Sequence[Link]) -> tuple[Link, ...]:
    """The last field gives positions in the first volume, which leaves little or nothing to do."""
    if len(links) == 1:
        return tuple(links)
    *before, field, last = links
    assert isinstance(field, Deformation) and isinstance(last, Linear)
    first = last.matrices[0]
    base = first @ np.vstack([field.base[:3], (0, 0, 0, 1)])
    rest = last.matrices @ np.linalg.inv(first)
    rest[0] = np.eye(4)
    return *before, replace(field, base=base, mix=first[:3, :3] @ field.mix), Linear(rest)


def for_volumes(links: Iterable[Link], volumes: Sequence[int]) -> tuple[Link, ...]:
    """With only the matrices of these volumes."""
    return tuple(
        Linear(link.matrices[list(volumes)]) if count_of(link) > 1 else link  # type: ignore[union-attr]
        for link in links
    )


def count_of(link: Link) -> int:
    return len(link.matrices) if isinstance(link, Linear) else 1


def moves_of(links: Sequence[Link], size: Sequence[int], holds_edges: bool) -> list[Displace]:
    """An operation for each field, with the matrices that come before it."""
    moves: list[Displace] = []
    for before, field in zip(links[::2], links[1::2], strict=False):
        assert isinstance(before, Linear) and isinstance(field, Deformation)
        to_grid = field.to_grid @ before.matrices
        if not moves and (np.abs(to_grid - to_grid.round()) @ (*size, 1) < _SAME_NODE).all():
            to_grid = to_grid.round()
        is_endless = holds_edges and field.fills_outside and field.degree == 1
        move = Displace(
            field.nodes.size_xyz[::-1],
            tuple(size[::-1]),
            affine.in_zyx(to_grid),
            affine.in_zyx(field.base @ before.matrices),
            field.mix[::-1, ::-1],
            field.degree,
            (-np.inf,) * 3 if is_endless else field.low[::-1],
            (np.inf,) * 3 if is_endless else field.high[::-1],
            field.fills_outside,
            np.dtype(np.float64) if moves else None,
        )
        moves.append(move)
    return moves
