"""Fault injection for real child processes, through a `sitecustomize` module on their PYTHONPATH."""

import textwrap
from contextlib import contextmanager

SITECUSTOMIZE_SCRIPT = """
import os, pathlib, sys, time

fault_path = pathlib.Path(__file__).with_name("fault.py")
if "audits.core.runner.sandbox_process" in sys.orig_argv and fault_path.exists():
    exec(fault_path.read_text())
"""
BLOCK_IN_EVALUATION_SCRIPT = """
from audits.core.runner import handlers

def block_then_evaluate(*arguments, evaluate=handlers.evaluate_plan, **keywords):
    fault_path.with_name(f"{os.getpid()}.blocked").touch()
    while fault_path.exists():
        time.sleep(0.05)
    return evaluate(*arguments, **keywords)

handlers.evaluate_plan = block_then_evaluate
"""
REPLACE_HANDLER_SCRIPT = """
from audits.core.runner import dispatch

def handle_request(deposits, progress):
{body}

dispatch.load_handler = lambda request: handle_request
"""


class ChildFaults:
    def __init__(self, directory):
        self.directory = directory
        directory.mkdir()
        (directory / "sitecustomize.py").write_text(SITECUSTOMIZE_SCRIPT)

    @contextmanager
    def inject(self, source):
        """Execute `source` at the start of every child process that starts inside the block."""
        fault_path = self.directory / "fault.py"
        fault_path.write_text(source)
        try:
            yield
        finally:
            fault_path.unlink()

    def replace_handler(self, body):
        """Run the source `body` as the handler of every request inside the block, with `deposits` in scope."""
        return self.inject(REPLACE_HANDLER_SCRIPT.format(body=textwrap.indent(body, "    ")))

    def get_blocked_pids(self):
        """Return the id of every process that has reached BLOCK_IN_EVALUATION_SCRIPT."""
        return {int(path.stem) for path in self.directory.glob("*.blocked")}
