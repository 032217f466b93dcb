"""A cluster that cannot do the work ends the run with one sentence."""

from contextlib import ExitStack
from unittest import mock

import numpy as np
import pytest
from cluster_support import scheduler, worker
from files import listing, save, start
from support import fail, run

from resample_cli.jobs.cluster import dispatch
from resample_cli.jobs.cluster.dispatch import Dispatcher

pytestmark = pytest.mark.xdist_group("cluster faults")

WITHOUT_RESAMPLE = "import sys; sys.modules['resample_cli'] = None"
ANOTHER_VERSION = "from resample_cli.jobs.cluster import build; build.BUILD = '0.0.1'"
MISFITS = [(WITHOUT_RESAMPLE, "has none"), (ANOTHER_VERSION, "has version 0.0.1")]


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(dispatch, "_POLL_SECONDS", 0.05)
    monkeypatch.setattr(dispatch, "_GRACE_SECONDS", 0.2)


@pytest.fixture
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dask")


@pytest.fixture
def sources(tmp_path):
    return [save(tmp_path / f"{name}.nii", np.ones((2, 2, 2))) for name in "ab"]


def after_connecting(action):
    check = Dispatcher._check_builds

    def check_and_act(dispatcher):
        check(dispatcher)
        action()

    return mock.patch.object(Dispatcher, "_check_builds", check_and_act)


def errors_of(sources, address, pattern="{stem}_big.nii"):
    options = "--scale", 2, "-o", sources[0].parent / pattern, "--cluster", address, "--json"
    outcome = run("up3d", *sources, *options)
    assert outcome.code == 1 and listing(sources[0].parent) == ["a.nii", "b.nii"]
    return [record["error"] for record in outcome.records]


def test_a_scheduler_without_resample(folder, sources):
    with scheduler(folder, WITHOUT_RESAMPLE) as (_, address):
        assert "the scheduler needs resample" in fail("pyramid", *sources, "--cluster", address)


@pytest.mark.parametrize(("prelude", "cause"), MISFITS, ids=["none", "another"])
def test_a_worker_that_does_not_fit_whenever_it_joins(folder, sources, prelude, cause):
    with scheduler(folder) as (_, address), ExitStack() as workers:
        with after_connecting(lambda: workers.enter_context(worker(address, folder, prelude))):
            assert [cause in error for error in errors_of(sources, address)] == [True, True]
        message = fail("pyramid", *sources, "--cluster", address)
        assert "the worker tcp://127.0.0.1" in message and cause in message


def test_the_first_worker_is_waited_for_and_the_last_is_missed(folder, sources):
    with scheduler(folder) as (_, address), ExitStack() as workers:
        with after_connecting(lambda: workers.enter_context(worker(address, folder))):
            outcome = run("pyramid", sources[0], "-o", folder / "a.ome.zarr", "--cluster", address)
        assert outcome.code == 0 and "Waiting for a worker" in outcome.stderr
        with after_connecting(workers.close):
            errors = errors_of(sources, address, "{stem}.ome.zarr")
    assert ["no worker is left" in error for error in errors] == [True, True]


def test_a_lost_scheduler_gets_one_sentence_for_each_input(folder, sources):
    with scheduler(folder) as (_, address):
        client = start("up3d", *sources, "--scale", 2, "--cluster", address)
        assert "Waiting for a worker" in client.stderr.readline()
    lines = client.stderr.read().splitlines()
    assert client.wait(120) == 1 and listing(sources[0].parent) == ["a.nii", "b.nii"]
    assert ["the scheduler was lost" in line for line in lines[:2]] == [True, True]
    assert not any("Traceback" in line or "distributed" in line for line in lines)
