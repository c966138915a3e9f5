"""Starts our programs as processes of their own, without waiting for PyTorch's import each time.

They are forked from a copy of the test process that is made before the first test. With --full
there is none, and they start from nothing, as a user's do.
"""

import logging
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

_requests = None
_lock = threading.Lock()


def keep_a_copy():
    global _requests
    _requests, incoming = multiprocessing.Pipe()
    if os.fork():
        return
    _requests.close()
    os.closerange(3, incoming.fileno())  # the test runner's, which must see the original end
    try:
        statuses = {}
        while True:
            question, given = incoming.recv()
            if question == "start":
                incoming.send(os.fork() or _become(incoming, *given))
                continue
            if given not in statuses and (ended := os.waitpid(given, os.WNOHANG))[0]:
                statuses[given] = os.waitstatus_to_exitcode(ended[1])
            incoming.send(statuses.get(given))
    finally:
        os._exit(0)


def _ask(question, given):
    with _lock:
        _requests.send((question, given))
        return _requests.recv()


def start(command, out, err, cwd=None):
    """Returns a Popen, or something like one. `out` and `err` are files, and may be the same."""
    command = [str(word) for word in command]
    with out.open("ab") as stdout, err.open("ab") as stderr:
        if _requests and command[0] == sys.executable:
            return _Fork(_ask("start", (command[1:], out, err, cwd or Path.cwd(), {**os.environ})))
        return subprocess.Popen(command, stdout=stdout, stderr=stderr, cwd=cwd)


class _Fork:
    def __init__(self, pid):
        self.pid = pid

    def poll(self):
        return _ask("status", self.pid)

    def wait(self, timeout=600):
        deadline = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(0.01)
        return status

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def terminate(self):
        self.send_signal(signal.SIGTERM)


def _become(incoming, words, out, err, cwd, variables):
    status = 1
    try:
        incoming.close()
        for descriptor, path in ((1, out), (2, err)):
            os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
        sys.stdout, sys.stderr = (os.fdopen(n, "w", 1, "utf-8", closefd=False) for n in (1, 2))
        logging.root.handlers.clear()
        threading.excepthook, sys.unraisablehook = threading.__excepthook__, sys.__unraisablehook__
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(variables)
        sys.path.remove(str(Path(__file__).parent))  # a user's program has no test helpers
        sys.argv = words[1:] if words[0] == "-m" else words
        (runpy.run_module if words[0] == "-m" else runpy.run_path)(sys.argv[0], run_name="__main__")
        status = 0
    except SystemExit as ending:
        status = 1 if isinstance(ending.code, str) else ending.code or 0
        if isinstance(ending.code, str):
            print(ending.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)
