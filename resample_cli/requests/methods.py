"""What the choice of a method means for a plan's labels and for its type."""

from collections.abc import Sequence
from dataclasses import replace

from resample_cli.core.errors import ResampleError
from resample_cli.core.operations import sum_dtype
from resample_cli.formats.base import Warn
from resample_cli.formats.image import Image
from resample_cli.planning.plan import Plan


def with_method_rules(
    plan: Plan, image: Image, methods: Sequence[str], is_chosen: bool, warn: Warn
) -> Plan:
    """`is_chosen` is False for a default."""
    plan = with_blending_noted(plan, image, methods, warn)
    values = replace(
        plan.values,
        are_labels="label" in methods or (image.is_labels and set(methods) == {"nearest"}),
        reports_lost_labels="label" in methods,
        suspects_labels=not is_chosen and not image.is_labels and plan.work > 0,
    )
    return with_method_type(replace(plan, methods=tuple(methods), values=values), image, methods)


def with_blending_noted(plan: Plan, image: Image, methods: Sequence[str], warn: Warn) -> Plan:
    blends = plan.work > 0 and not set(methods) <= {"label", "nearest", "max"}
    if blends and image.is_labels:
        warn("it holds labels, which this method blends; --method label keeps them.")
    return replace(plan, values=replace(plan.values, blends=blends))


def with_method_type(plan: Plan, image: Image, methods: Sequence[str]) -> Plan:
    """A sum outgrows the input's type, and a maximum needs values that have an order."""
    if "max" in methods and image.dtype.kind == "c":
        raise ResampleError("its values are complex, which have no largest; use another --method.")
    if "sum" not in methods:
        return plan
    return replace(plan, values=replace(plan.values, dtype=sum_dtype(image.dtype, image.dtype)))
