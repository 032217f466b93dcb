"""Imports point one way, and names stand for one thing."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

from resample_cli.formats.table import FORMATS

PACKAGE = Path(__file__).parents[1] / "resample_cli"
MAY_IMPORT = {
    "cli": {"preview", "jobs", "requests", "formats", "backends", "core"},
    "images": {"preview", "jobs", "requests", "library", "formats", "core"},
    "preview": {"jobs", "requests", "planning", "formats", "codecs", "core"},
    "jobs": {"requests", "streaming", "planning", "formats", "codecs", "backends", "core"},
    "requests": {"planning", "transforms", "formats", "codecs", "backends", "core"},
    "streaming": {"planning", "transforms", "formats", "codecs", "backends", "native", "core"},
    "planning": {"transforms", "formats", "core"},
    "transforms": {"formats", "codecs", "core"},
    "torch": {"library", "backends", "core"},
    "library": {"backends", "core"},
    "formats": {"codecs", "core"},
    "codecs": {"backends", "native", "core"},
    "backends": {"native", "core"},
    "native": set(),
    "core": set(),
}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below(layer):
    nodes = nodes_of((PACKAGE / layer).rglob("*.py"))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    modules = [f"{node.module}.{name.name}".split(".") for node in imports for name in node.names]
    assert {parts[1] for parts in modules if parts[0] == "resample_cli"} - {layer} == MAY_IMPORT[
        layer
    ]


def test_the_architecture_page_lists_each_layer_above_its_imports():
    page = (PACKAGE.parent / "docs" / "architecture.md").read_text()
    listed = re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)
    assert set(listed) == {file.parent.name for file in PACKAGE.glob("*/__init__.py")}
    for number, layer in enumerate(listed):
        assert MAY_IMPORT[layer] <= set(listed[number + 1 :])


def nodes_of(files):
    return [node for file in files for node in ast.walk(ast.parse(file.read_bytes()))]


def test_every_class_has_a_name_of_its_own_and_says_what_it_is():
    classes = [node for node in nodes_of(PACKAGE.rglob("*.py")) if isinstance(node, ast.ClassDef)]
    assert [node.name for node in classes if not ast.get_docstring(node)] == []
    counts = Counter(node.name.lstrip("_") for node in classes)
    assert [name for name, count in counts.items() if count > 1] == []


def test_only_formats_know_extensions():
    extensions = {each for spec in FORMATS for each in (*spec.written, *spec.only_read)}
    files = set(PACKAGE.rglob("*.py")) - set((PACKAGE / "formats").rglob("*.py"))
    texts = {node.value for node in nodes_of(files) if isinstance(node, ast.Constant)}
    assert texts & extensions == {".png"}  # That is a preview's, which is no output image.
