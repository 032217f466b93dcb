"""How options are declared and shared among commands, and the order in which help lists them."""

import inspect
from collections.abc import Callable, Iterator
from enum import StrEnum
from typing import Any

import typer


class Panel(StrEnum):
    """The boxes of a command's help, in their order."""

    # Typer draws the box of this title first, and adds --help to it.
    MOST_USED = "Options"
    GRID = "Grid"
    FILTER = "Filter"
    VALUES = "Values"
    PART = "Part of the input"
    READING = "Reading"
    BATCHES = "Many files"
    STORING = "Storing"
    RUNNING = "Where it runs"
    REPORTING = "Reporting"


def option(panel: Panel, names: str, metavar: str | None, text: str, **more: Any) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=text, rich_help_panel=panel, **more)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Let a parameter be a group: a named tuple whose fields are options, or further groups."""

    def wrapper(**values: Any) -> None:
        _call(command, values)

    options = sorted(_options_of(command), key=_place_in_help)
    wrapper.__signature__ = inspect.Signature(options)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in options}
    wrapper.__doc__ = command.__doc__
    return wrapper


def _is_group(parameter: inspect.Parameter) -> bool:
    return hasattr(parameter.annotation, "_fields")


def _options_of(target: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    """Its own options come before those of its groups, as they matter more to its user."""
    for parameter in sorted(inspect.signature(target).parameters.values(), key=_is_group):
        if _is_group(parameter):
            yield from _options_of(parameter.annotation)
        else:
            yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _place_in_help(parameter: inspect.Parameter) -> int:
    (declared,) = parameter.annotation.__metadata__
    return list(Panel).index(declared.rich_help_panel or Panel.MOST_USED)


def _call(target: Callable[..., Any], values: dict[str, Any]) -> Any:
    arguments = {
        name: _call(parameter.annotation, values) if _is_group(parameter) else values[name]
        for name, parameter in inspect.signature(target).parameters.items()
    }
    return target(**arguments)
