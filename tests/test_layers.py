"""Imports point one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "resample_cli"
MAY_IMPORT = {
    "cli": {"pipeline", "formats", "backends", "core"},
    "pipeline": {"formats", "backends", "native", "core"},
    "library": {"backends", "core"},
    "formats": {"native", "core"},
    "backends": {"native", "core"},
    "native": set(),
    "core": set(),
}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below(layer):
    files = (PACKAGE / layer).rglob("*.py")
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    modules = [f"{node.module}.{name.name}".split(".") for node in imports for name in node.names]
    assert {parts[1] for parts in modules if parts[0] == "resample_cli"} - {layer} == MAY_IMPORT[
        layer
    ]
