"""How many CPU threads PyTorch computes on. Ours is set without changing anyone else's."""

import atexit
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import torch

T = TypeVar("T")
_Jobs = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]

_lock = threading.Lock()
_in_background: set[Future[Any]] = set()
_of_thread = threading.local()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """For what the calling thread computes meanwhile. It is too slow to do for each frame."""
    before = torch.get_num_threads()
    _set_own(count or before)
    try:
        yield
    finally:
        _set_own(before)


class Deputy:
    """A thread that does one job at a time, on so many threads of PyTorch's.

    Unlike an executor's, it works after a fork, and at exit.
    """

    def __init__(self, count: int | None = None) -> None:
        self._count, self._thread = count, threading.Thread()

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        return self._start(partial(function, *arguments)).result()

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        """A fork, or the program's exit, waits for it."""
        _in_background.add(outcome := self._start(partial(function, *arguments)))
        outcome.add_done_callback(_in_background.discard)
        return outcome

    def _start(self, job: Callable[[], T]) -> Future[T]:
        if not self._thread.is_alive():
            self._jobs = jobs = _Jobs()
            self._thread = threading.Thread(target=_serve, args=(jobs, self._count), daemon=True)
            self._thread.start()
            weakref.finalize(self, jobs.put, None).atexit = False
        outcome: Future[T] = Future()
        self._jobs.put((job, outcome))
        return outcome


def _serve(jobs: _Jobs, count: int | None) -> None:
    _of_thread.is_deputy = True
    if count:
        _set_own(count)
    for job, outcome in iter(jobs.get, None):
        try:
            if outcome.set_running_or_notify_cancel():
                outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)
        del job, outcome  # whose traceback would keep the deputy alive


@atexit.register
def _finish_jobs() -> None:
    """A child would wait for ever for one under way, and PyTorch aborts if it is cut short."""
    if not hasattr(_of_thread, "is_deputy"):  # a job that forks would wait for itself
        wait(_in_background.copy())


os.register_at_fork(before=_finish_jobs, after_in_child=_in_background.clear)


def _set_own(count: int) -> None:
    """PyTorch keeps a number for each thread, and gives new threads the last that any has set."""
    with _lock:
        if torch.get_num_threads() != count:
            usual = (newcomer := Deputy()).call(torch.get_num_threads)
            torch.set_num_threads(count)
            newcomer.call(torch.set_num_threads, usual)
