import threading
from unittest import mock

import pytest

from registry.jobs import scheduler


@pytest.mark.django_db(transaction=True)
def test_failing_periodic_task_does_not_stop_others(monkeypatch, caplog):
    stop_event = threading.Event()
    flaky_task = mock.Mock(side_effect=[OSError, None])
    last_task = mock.Mock(side_effect=lambda: flaky_task.call_count == 2 and stop_event.set())
    monkeypatch.setattr(scheduler, "PERIODIC_TASKS", {flaky_task: 0, **scheduler.PERIODIC_TASKS, last_task: 0})
    scheduler.run_periodic_tasks(stop_event)
    assert [record.exc_info[0] for record in caplog.records] == [OSError]
