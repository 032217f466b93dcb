"""Runners in one process leave each other alone, and plans are plain data."""

import threading
from dataclasses import FrozenInstanceError, fields, is_dataclass, replace

import numpy as np
import pytest
from files import listing, load, save

from resample_cli.core.errors import UsageError
from resample_cli.formats.base import ignore
from resample_cli.jobs.job import Job, open_job
from resample_cli.jobs.result import Result
from resample_cli.jobs.runner import Runner
from resample_cli.jobs.tasks import Task
from resample_cli.planning.fingerprint import fingerprint
from resample_cli.requests.grids import GridOptions
from resample_cli.requests.pyramid import Pyramid
from resample_cli.requests.resize import Resize
from resample_cli.requests.selection import Selection
from resample_cli.requests.settings import Settings
from resample_cli.requests.up3d import Up3d
from resample_cli.requests.upfirdn import Upfirdn

SETTINGS = Settings.checked(device="cpu")


def run_one(source, output, request):
    with Runner(request, SETTINGS) as runner:
        (result,) = runner.start([Result(Task(str(source), output))])
    return result


def test_a_runner_that_ends_leaves_anothers_draft_and_folder(tmp_path, monkeypatch):
    source = save(tmp_path / "a.nii", np.ones((2, 2, 2), np.uint8))
    has_draft, may_go_on, run = threading.Event(), threading.Event(), Job.run

    def pausing(job, *arguments):
        run(job, *arguments)
        if job.path.parent.name == "slow":
            has_draft.set()
            may_go_on.wait(60)

    monkeypatch.setattr(Job, "run", pausing)
    slow = threading.Thread(target=run_one, args=(source, tmp_path / "slow/a.nii", Up3d("2")))
    slow.start()
    assert has_draft.wait(60)
    assert run_one(source, tmp_path / "quick/a.nii", Up3d("3")).error is None
    may_go_on.set()
    slow.join()
    assert listing(tmp_path) == ["a.nii", "quick", "quick/a.nii", "slow", "slow/a.nii"]
    assert load(tmp_path / "slow/a.nii").shape == (4, 4, 4)


def test_a_request_checks_itself_without_the_command_line(tmp_path):
    with pytest.raises(UsageError, match="--levels"):
        Pyramid(levels=0)
    source = save(tmp_path / "a.nii", np.ones((2, 2, 2), np.uint8))
    assert "-o must end in" in run_one(source, tmp_path / "b.nii", Pyramid()).error
    assert listing(tmp_path) == ["a.nii"]


def with_each_leaf_changed(data):
    if is_dataclass(data):
        for name in (field.name for field in fields(data) if field.compare):
            for value in with_each_leaf_changed(getattr(data, name)):
                changed = replace(data)
                vars(changed)[name] = value
                yield changed
    elif isinstance(data, tuple) and data:
        for i, item in enumerate(data):
            yield from (
                (*data[:i], value, *data[i + 1 :]) for value in with_each_leaf_changed(item)
            )
    else:
        yield data + 1 if isinstance(data, np.ndarray) else "another value"


@pytest.mark.parametrize(
    "make",
    [
        lambda like: Resize(GridOptions(fill="3"), like).with_partners({"--like": like}),
        lambda like: Resize(GridOptions("0.7"), method="cubic", selection=Selection("1:3 :")),
        lambda like: Upfirdn("lanczos", up="2", edge="wrap"),
        lambda like: Up3d("2"),
    ],
)
def test_every_part_of_a_plan_is_in_its_fingerprint(tmp_path, make):
    source = str(save(tmp_path / "a.nii", np.ones((4, 4, 4), np.uint8)))
    sheared = np.eye(4) + np.eye(4, k=1) / 4
    like = str(save(tmp_path / "like.nii", np.ones((4, 4, 4), np.uint8), sheared))

    def plan():
        with open_job(Task(source, tmp_path / "b.nii"), make(like), SETTINGS, ignore) as job:
            return job.plans[0]

    assert fingerprint(plan()) == fingerprint(plan())
    hashes = [fingerprint(changed) for changed in (plan(), *with_each_leaf_changed(plan()))]
    assert len(set(hashes)) == len(hashes) > 25
    with pytest.raises(FrozenInstanceError):
        plan().methods = ("other",)


def test_code_has_no_fingerprint():
    with pytest.raises(TypeError, match="not plain data"):
        fingerprint((1, print))
