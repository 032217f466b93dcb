"""A slow and obvious evaluation of links, from their definition. Points are rows of X Y Z."""

import itertools
import math

import numpy as np

from resample_cli.core import boxes
from resample_cli.formats.base import ReadOptions, ignore
from resample_cli.formats.table import open_image
from resample_cli.transforms.chain import read_transform, resolve, split_prefixes
from resample_cli.transforms.links import Linear


def positions(links, indices_xyz, volume=0):
    """Where the points lie after all links. One that takes the fill is NaN."""
    points = np.asarray(indices_xyz, float)
    for link in links:
        if isinstance(link, Linear):
            points = moved(link.matrices[volume if len(link.matrices) > 1 else 0], points)
        else:
            points = through_field(link, points)
    return points


def moved(matrix, points):
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def through_field(field, points):
    on_grid = moved(field.to_grid, points)
    is_inside = ((on_grid >= field.low) & (on_grid <= field.high)).all(axis=-1)
    vectors = np.full(points.shape, np.nan if field.fills_outside else 0.0)
    vectors[is_inside] = interpolated(all_nodes(field.nodes), on_grid[is_inside], field.degree)
    return moved(field.base, points) + vectors @ field.mix.T


def all_nodes(nodes, most_bytes=1 << 20, threads=2):
    """As one array of [component, z, y, x]."""
    values = np.zeros((3, *nodes.size_xyz[::-1]))
    for box, block in nodes.blocks(most_bytes, threads):
        values[boxes.slices(box)] = block
    return values


def interpolated(values, on_grid, degree):
    taps = [taps_along(on_grid[:, axis], values.shape[3 - axis], degree) for axis in range(3)]
    total = np.zeros(on_grid.shape)
    for (x, wx), (y, wy), (z, wz) in itertools.product(*taps):
        weight = (wx * wy * wz)[:, None]
        total += np.where(weight > 0, weight * values[:, z, y, x].T, 0)
    return total


def taps_along(position, length, degree):
    """Pairs of an index and a weight."""
    if length == 1:
        return [(np.zeros(len(position), int), np.ones(len(position)))]
    first = np.floor(position - (degree - 1) / 2).astype(int)
    taps = []
    for index in (first + step for step in range(degree + 1)):
        weight = b_spline(position - index, degree)
        if degree > 1:
            weight = weight * ((index >= 0) & (index < length))
        taps.append((index.clip(0, length - 1), weight))
    return taps


def b_spline(distance, degree):
    """The centred B-spline, as a sum of truncated powers."""
    reach = (degree + 1) / 2 - np.abs(distance)
    terms = (
        (-1) ** k * math.comb(degree + 1, k) * np.maximum(reach - k, 0) ** degree
        for k in range(degree + 2)
    )
    return sum(terms) / math.factorial(degree)


def all_indices(size_xyz):
    """Those of every voxel, in an array of [x, y, z, 3]."""
    return np.stack(np.meshgrid(*map(np.arange, size_xyz), indexing="ij"), axis=-1).astype(float)


def image_at(path, **options):
    reader = open_image(str(path), ReadOptions(**options), ignore)
    reader.close()
    return reader.image


def read(argument):
    return read_transform(*split_prefixes(str(argument)))


def chain_of(arguments, source, reference=None, volumes=1, warnings=None):
    """The chain for `--transform` arguments and the paths of two images.

    Warnings go into the list that is given. Without one, there must be none.
    """
    heard = [] if warnings is None else warnings
    images = image_at(source), reference and image_at(reference)
    chain = resolve([read(each) for each in arguments], *images, volumes, heard.append)
    assert warnings is not None or not heard, heard
    return chain


def everywhere(chain, volume=0):
    """The position in the source of each voxel of the reference, as [x, y, z, 3]."""
    return positions(chain.links, all_indices(chain.reference.size_xyz), volume)
