"""How many CPU threads PyTorch computes on. Ours is set without changing anyone else's."""

import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

import torch

T = TypeVar("T")
_Jobs = SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]

_lock = threading.Lock()


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """For what the calling thread computes meanwhile. It is too slow to do for each frame."""
    before = torch.get_num_threads()
    _set_own(count or before)
    try:
        yield
    finally:
        _set_own(before)


def compute_thread(name: str, count: int) -> ThreadPoolExecutor:
    """It does one job at a time, on so many threads. Answers wait for it, so it is not niced."""
    return ThreadPoolExecutor(1, name, _set_own, (count,))


class Deputy:
    """A thread to make calls on. Unlike an executor's, it works after a fork, and at exit."""

    def __init__(self, count: int | None = None) -> None:
        self._count, self._thread = count, threading.Thread()

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        return self.submit(function, *arguments).result()

    def submit(self, function: Callable[..., T], *arguments: object) -> Future[T]:
        if not self._thread.is_alive():
            self._jobs = jobs = _Jobs()
            self._thread = threading.Thread(target=_serve, args=(jobs, self._count), daemon=True)
            self._thread.start()
            weakref.finalize(self, jobs.put, None).atexit = False
        outcome: Future[T] = Future()
        self._jobs.put((partial(function, *arguments), outcome))
        return outcome


def _serve(jobs: _Jobs, count: int | None) -> None:
    if count:
        _set_own(count)
    for job, outcome in iter(jobs.get, None):
        try:
            outcome.set_result(job())
        except BaseException as error:
            outcome.set_exception(error)
        del job, outcome  # whose traceback would keep the deputy alive


def _set_own(count: int) -> None:
    """PyTorch keeps a number for each thread, and gives new threads the last that any has set."""
    with _lock:
        if torch.get_num_threads() != count:
            usual = (newcomer := Deputy()).call(torch.get_num_threads)
            torch.set_num_threads(count)
            newcomer.call(torch.set_num_threads, usual)
