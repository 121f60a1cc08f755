import signal
import subprocess
import sys

# Sends SIGTERM inside `Condition.notify`, after it wakes a worker thread and before it removes that thread's waiter.
# An exception at that point leaves a stale waiter, which consumes a later notification.
SIGTERM_DURING_DISPATCH_SCRIPT = """
import linecache, os, signal, socket, sys, threading, time
from prespec.operations import embedded_server

def signal_before_removal(frame, event, argument):
    if "waiters.remove" in linecache.getline(frame.f_code.co_filename, frame.f_lineno):
        sys.settrace(None)
        print("signalled", flush=True)
        os.kill(os.getpid(), signal.SIGTERM)
    return signal_before_removal

def trace_queue_notify(frame, event, argument):
    if frame.f_code.co_name == "notify" and frame.f_back.f_code.co_name == "put":
        return signal_before_removal

with embedded_server.bind_server("127.0.0.1", 0) as server:
    socket.create_connection(server.bind_addr).close()
    threading.settrace(trace_queue_notify)
    sys.settrace(trace_queue_notify)
    embedded_server.serve_until_stopped(server)
    sys.settrace(None)
    time.sleep(0.2)  # Lets the worker thread wait again.
"""


def test_server_stops_on_signal_during_connection_dispatch():
    command = [sys.executable, "-c", SIGTERM_DURING_DISPATCH_SCRIPT]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, result.stdout) == (0, "signalled\n"), result.stderr


# A second signal arrives when make forwards one that the process group also received, or on a second Ctrl-C.
DOUBLE_SIGTERM_SCRIPT = """
import os, signal
from prespec.operations import embedded_server

def prepend_sigterm(function):
    return lambda: (os.kill(os.getpid(), signal.SIGTERM), function())

with embedded_server.bind_server("127.0.0.1", 0) as server:
    server.serve, server.stop = prepend_sigterm(server.serve), prepend_sigterm(server.stop)
    embedded_server.serve_until_stopped(server)
"""


def test_second_signal_during_shutdown_kills_process():
    result = subprocess.run([sys.executable, "-c", DOUBLE_SIGTERM_SCRIPT], capture_output=True, timeout=20, check=False)
    assert result.returncode == -signal.SIGTERM, result.stderr
