"""A transform in words, as it was understood."""

from resample_cli.transforms.links import Linear, Link
from resample_cli.transforms.transform import Transform

_DEGREES = {2: "quadratic", 3: "cubic"}


def told(transform: Transform) -> str:
    steps = ", then ".join(_step(link, transform) for link in transform.links)
    notes = ["inverted"] * transform.is_inverted
    if transform.grid is not None and isinstance(transform.links[0], Linear):
        notes.append(f"for a grid of {'x'.join(map(str, transform.grid.spatial_shape))}")
    tool = transform.tool + " 2-D" * transform.is_2d
    return ", ".join([f"{transform.name}: {tool} {steps}", *notes])


def _step(link: Link, transform: Transform) -> str:
    if isinstance(link, Linear):
        count = len(link.matrices)
        return f"matrices, one for each of {count} volumes" if count > 1 else "matrix"
    kind = f"{_DEGREES[link.degree]} B-spline" if link.degree > 1 else "field"
    values = "positions" if link.fills_outside else "offsets"
    size = "x".join(map(str, link.nodes.size_xyz[: 2 if transform.is_2d else 3]))
    return f"{kind} of {values} on {size} nodes"
