"""What the package exports and imports, and that its examples run."""

import ast
import inspect
import re
import runpy
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import resample_cli

ROOT = Path(__file__).parents[2]
SIGNATURES = {
    "affine": "(x, matrix, size=None, *, method='linear', fill=0, out=None)",
    "sample": "(x, coordinates, *, method='linear', fill=0, out=None)",
    "set_threads": "(n)",
    "upsample_nearest3d": "(x, size=None, scale=None, *, out=None)",
    "upsample_nearest3d_backward": "(grad, input_shape, scale=None, *, out=None)",
    "upfirdn2d": "(x, f, up=1, down=1, padding=0, flip_filter=False, gain=1.0, *, out=None)",
    "upfirdn2d_backward": "(grad, f, input_shape, up=1, down=1, padding=0, flip_filter=False, "
    "gain=1.0, *, out=None)",
    "resize": "(x, size=None, scale=None, *, method='linear', align='center', antialias=True, "
    "out=None)",
    "resize_backward": "(grad, input_shape, scale=None, *, method='linear', align='center', "
    "antialias=True, out=None)",
}


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_only_the_functions_are_exported():
    names = {}
    exec("from resample_cli import *", names)
    assert names.keys() - {"__builtins__"} == set(dir(resample_cli)) == SIGNATURES.keys()
    public = {name for name in vars(resample_cli) if not name.startswith("_")}
    submodules = {name for name in public if f"resample_cli.{name}" in sys.modules}
    assert public - submodules == SIGNATURES.keys()


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    parameters = inspect.signature(getattr(resample_cli, name)).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    assert str(bare) == SIGNATURES[name]


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_only_one_package_imports_torch():
    package = Path(resample_cli.__file__).parent
    importers = {
        path.relative_to(package).parts[0]
        for path in package.rglob("*.py")
        if any("torch" in name.split(".") for name in imported_modules(path))
    }
    assert importers == {"torch"}


def test_a_call_on_the_cpu_loads_only_numpy():
    code = """
import sys, numpy, resample_cli
resample_cli.resize(numpy.ones(4), (8,))
print(*{"torch", "cupy", "scipy", "typer", "nibabel", "tifffile"} & sys.modules.keys())
"""
    outcome = python("-c", code)
    assert (outcome.returncode, outcome.stdout.split()) == (0, []), outcome.stderr


def test_without_pytorch_the_error_names_the_extra():
    outcome = python("-c", "import sys; sys.modules['torch'] = None; import resample_cli.torch")
    message = outcome.stderr.splitlines()[-1]
    assert message.startswith("ModuleNotFoundError")
    assert "pip install 'resample-cli[torch]'" in message


def test_without_cupy_the_error_names_the_extra(monkeypatch):
    class OnGpu:
        def __dlpack_device__(self):
            return 2, 0

    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ModuleNotFoundError, match=r"resample-cli\[cuda12\]"):
        resample_cli.resize(OnGpu(), (2,))


def examples():
    for page in ("images.md", "library.md", "methods.md", "values.md"):
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        for number, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.DOTALL)):
            marks = [pytest.mark.gpu] if "import cupy" in code else []
            if "import torch" in code:
                marks.append(pytest.mark.skipif(not find_spec("torch"), reason="no PyTorch"))
            yield pytest.param(code, marks=marks, id=f"{page}-{number}")


@pytest.mark.parametrize("code", list(examples()))
def test_example_in_the_docs(code):
    assert "assert" in code
    exec(code, {})


def test_the_training_example_learns(capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(ROOT / "examples" / "training_step.py"), run_name="__main__")
    first, *_, last = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last < first / 2
