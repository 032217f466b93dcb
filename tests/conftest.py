import re
import signal
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SAMPLES = Path(__file__).resolve().parents[2] / "shared" / "samples"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail if there is no GPU")
    parser.addoption("--samples", type=Path, default=SAMPLES, help="the folder of real files")


def has_gpu():
    try:
        import cupy
    except ImportError:
        return False
    return cupy.is_available()


def pytest_configure(config):
    if config.getoption("--require-gpu") and not has_gpu():
        raise pytest.UsageError("--require-gpu: CuPy is missing, or finds no GPU")


def pytest_collection_modifyitems(items):
    on_gpu = [item for item in items if item.get_closest_marker("gpu")]
    if on_gpu and not has_gpu():
        for item in on_gpu:
            item.add_marker(pytest.mark.skip(reason="no GPU"))


def pytest_terminal_summary(terminalreporter):
    """Sum up the skips by their reasons, where pytest's own list has a line for each place."""
    skipped = defaultdict(Counter)
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        reason = re.sub(
            r"could not import .*No module named '(\w+).*", r"no \1", reason, flags=re.S
        )
        skipped[reason]["file" if report.when == "collect" else "test"] += 1
    if skipped:
        terminalreporter.section("skipped (-rs lists each)")
    for reason, counts in sorted(skipped.items(), key=lambda item: -item[1].total()):
        amounts = (f"{count} {unit}{'s' * (count > 1)}" for unit, count in sorted(counts.items()))
        terminalreporter.line(f"{reason}: {' and '.join(amounts)}")


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell's background job ignores SIGINT, and so would every command that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def samples(request):
    folder = request.config.getoption("--samples")
    if not folder.is_dir():
        pytest.skip("no folder of real files; name one with --samples")
    return folder
