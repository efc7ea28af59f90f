"""The regression in several processes and on a cluster, and when either is cut short."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from zeropoint import api
from zeropoint.errors import ToolError
from zeropoint.isa.config import BASE
from zeropoint.regress import Results, Suite, cluster, run_seed
from zeropoint.regress.pools import local_pool
from zeropoint.regress.runner import run_regression
from zeropoint.sim import demo

QUICK = Suite((BASE,), kinds=("copies", "registers", "ties"))
FLAGS = ["--config", "base", *(f"--kind={kind}" for kind in QUICK.kinds)]


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextmanager
def running(folder, *arguments):
    """In a session, a folder and a temporary folder of its own."""
    (folder / "tmp").mkdir(parents=True)
    with (folder / "out").open("w") as out, (folder / "err").open("w") as err:
        process = subprocess.Popen(
            [sys.executable, "-m", *map(str, arguments)],
            cwd=folder,
            env=os.environ | {"TMPDIR": str(folder / "tmp")},
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def session_of(process):
    """The ids of the processes that it has started, and its own."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            state, _, _, session = (entry / "stat").read_text().rpartition(")")[2].split()[:4]
            found += [int(entry.name)] if int(session) == process.pid and state != "Z" else []
    return found


def await_simulators(folder, count):
    """Each seed makes one temporary folder."""
    seen = set()

    def enough():
        seen.update(name for _, folders, _ in os.walk(folder / "tmp") for name in folders)
        return len(seen) >= count

    wait_until(enough)


def results_of(suite, seeds, pool, progress=lambda *_: None):
    results = Results(suite)
    run_regression(results, seeds, pool, 2, progress=progress)
    results.verdicts.sort(key=lambda verdict: verdict.seed)
    return results


def with_one_job(suite, seeds):
    with local_pool(suite, 1, print) as pool:
        return results_of(suite, seeds, pool)


def test_two_jobs_give_what_one_gives(cli, tmp_path):
    arguments = ["regress", "--seeds", 12, *FLAGS, "--json"]
    alone = cli(*arguments).json
    with running(tmp_path / "run", "zeropoint.cli", *arguments, "--jobs", 2) as process:
        assert process.wait(300) == 0
    assert json.loads((tmp_path / "run" / "out").read_text()) == alone


@pytest.mark.parametrize(
    ("jobs", "stop", "status"),
    [
        (1, lambda process: os.killpg(process.pid, signal.SIGINT), 130),
        (2, lambda process: os.killpg(process.pid, signal.SIGINT), 130),
        pytest.param(2, lambda process: process.terminate(), 130, marks=pytest.mark.long),
        pytest.param(
            2,
            lambda process: os.kill(sorted(session_of(process))[1], signal.SIGKILL),
            3,
            marks=pytest.mark.long,
        ),
    ],
    ids=["Ctrl-C", "Ctrl-C with two jobs", "terminated", "a job is killed"],
)
def test_a_stopped_run_keeps_its_results_and_leaves_no_process(tmp_path, jobs, stop, status):
    assert run_seed(QUICK, 0).verdict.cause is None  # the simulator is then built
    arguments = ["regress", "--seeds", 10**8, *FLAGS, "--jobs", jobs, "--junit", "r.xml", "--json"]
    with running(tmp_path, "zeropoint.cli", *arguments) as process:
        await_simulators(tmp_path, 20)
        stop(process)
        assert process.wait(60) == status
        # A simulator that was just starting ends by itself, as it finds its pipe closed.
        wait_until(lambda: not session_of(process), 5)
        assert os.listdir(tmp_path / "tmp") == []
    report = json.loads((tmp_path / "out").read_text())
    assert (report["ok"], report["failed"]) == (False, 0)
    assert report["passed"] >= 5
    suite = ElementTree.parse(tmp_path / "r.xml").find("testsuite")
    assert (len(suite), suite.get("errors")) == (report["passed"] + 1, "1")
    assert "Traceback" not in (tmp_path / "err").read_text()


@pytest.mark.long
def test_jobs_end_when_their_parent_is_killed(tmp_path):
    with running(
        tmp_path, "zeropoint.cli", "regress", "--seeds", 10**8, *FLAGS, "--jobs", 2
    ) as run:
        await_simulators(tmp_path, 3)
        run.kill()
        wait_until(lambda: not session_of(run), 30)


@pytest.fixture
def dask_cluster(tmp_path):
    """The address, the scheduler and two workers, each in a folder of its own."""
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    file = tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def start(name, *arguments):
            return stack.enter_context(running(tmp_path / name, "dask", *arguments, *local))

        scheduler = start("scheduler", "scheduler", "--port", 0, "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        workers = [start(name, "worker", address, "--no-nanny", "--nthreads", 2) for name in "ab"]
        for name in "ab":
            wait_until(lambda log=tmp_path / name / "err": "Registered to" in log.read_text())
        yield address, scheduler, workers


@pytest.mark.long
def test_killing_a_worker_loses_and_repeats_no_result(dask_cluster, tmp_path):
    address, _, (victim, _) = dask_cluster
    seeds = range(60)
    expected, killed_at = with_one_job(QUICK, seeds), []

    def kill_in_mid_seed(done, _):
        if not killed_at and list((tmp_path / "a" / "tmp").glob("zeropoint-*")):
            os.killpg(victim.pid, signal.SIGKILL)
            killed_at.append(done)

    with cluster.cluster_pool(QUICK, address, print) as pool:
        assert results_of(QUICK, seeds, pool, kill_in_mid_seed) == expected
    assert 0 < killed_at[0] < len(seeds)


@pytest.mark.long
def test_a_worker_gets_the_model_and_sends_back_the_waveform(dask_cluster):
    program = api.compile_model(api.load_model(demo.MODEL))
    constants = len(program.image) // 2
    broken = replace(program, image=program.image[:constants] + bytes(constants))
    suite = Suite((BASE,), programs={BASE: (broken,)}, inferences=1)
    with cluster.cluster_pool(suite, dask_cluster[0], print) as pool:
        results = results_of(suite, range(1), pool)
    assert results == with_one_job(suite, range(1))
    assert b"probe_acc_data" in results.evidence[0].files["waveform.vcd"]


@pytest.mark.long
def test_a_worker_with_other_sources_is_refused(dask_cluster, monkeypatch):
    monkeypatch.setattr(cluster, "_version", lambda: "another zeropoint")
    with pytest.raises(ToolError, match="install the same versions"):
        with cluster.cluster_pool(QUICK, dask_cluster[0], print) as pool:
            results_of(QUICK, range(1), pool)


@pytest.mark.long
@pytest.mark.parametrize("status", [3, 130], ids=["the scheduler dies", "Ctrl-C"])
def test_a_run_on_a_cluster_keeps_its_results_when_it_is_cut_short(dask_cluster, tmp_path, status):
    address, scheduler, _ = dask_cluster
    arguments = ["regress", "--seeds", 10**8, *FLAGS, "--scheduler", address, "--json"]
    with running(tmp_path / "run", "zeropoint.cli", *arguments) as process:
        await_simulators(tmp_path / "a", 30)
        scheduler.kill() if status == 3 else process.send_signal(signal.SIGINT)
        assert process.wait(120) == status
    assert json.loads((tmp_path / "run" / "out").read_text())["passed"] > 0
    assert "Traceback" not in (tmp_path / "run" / "err").read_text()


@pytest.mark.long
def test_a_scheduler_that_does_not_answer_is_a_failed_tool(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*closed.getsockname())
        cli("regress", "--scheduler", address).assert_refused(address, "dask scheduler", status=3)
    cli("regress", "--scheduler", "nonsense://").assert_refused("is no address")
