"""Work in forked processes."""

import multiprocessing
import os

import pytest

from zeropoint.forking import map_forked


def test_results_come_in_order_up_to_an_abort():
    results = map_forked(lambda n: n * n if n < 3 else os.abort(), range(9), processes=2)
    assert [next(results) for _ in range(3)] == [0, 1, 4]
    with pytest.raises(ChildProcessError):
        next(results)


def test_an_exception_arrives_and_no_process_is_left():
    before = multiprocessing.active_children()
    with pytest.raises(ZeroDivisionError):
        list(map_forked(lambda n: bytes(1 << 20) * (n // n), range(9), processes=2))
    assert multiprocessing.active_children() == before


def test_a_daemon_can_fork(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert list(map_forked(abs, [-1])) == [1]
    assert multiprocessing.current_process().daemon
