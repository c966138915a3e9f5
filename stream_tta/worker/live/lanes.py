"""Threads for the work that no answer is waiting for yet."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import torch


def background_lane(name: str, niceness: int) -> ThreadPoolExecutor:
    """One job at a time, with as many of PyTorch's threads as the caller has."""
    return ThreadPoolExecutor(1, name, _set_up, (torch.get_num_threads(), niceness))


def _set_up(threads: int, niceness: int) -> None:
    torch.set_num_threads(threads)
    if sys.platform == "linux":  # where it is the thread that gives way, and not the whole process
        os.nice(niceness)
