import threading

import pytest

from registry.core.base.concurrency import run_in_background


def test_task_runs_in_background_only_with_multiple_threads(monkeypatch):
    monkeypatch.setenv("PRESPEC_THREADS", "1")
    assert run_in_background(threading.current_thread)() is threading.current_thread()
    monkeypatch.setenv("PRESPEC_THREADS", "2")
    started_event = threading.Event()
    wait_for_result = run_in_background(started_event.set)
    assert started_event.wait(30)
    assert wait_for_result() is None


@pytest.mark.parametrize("threads", ["1", "2"])
def test_task_exception_is_raised_in_waiting_thread(monkeypatch, threads):
    monkeypatch.setenv("PRESPEC_THREADS", threads)
    wait_for_result = run_in_background(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        wait_for_result()
