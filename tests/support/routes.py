"""Serves the dashboard, and asks the roles' routes."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from stream_tta.commands.dashboard import DashboardSettings, dashboard


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def served(port, role=dashboard, kind=DashboardSettings, **settings):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(role, kind(port=port, **settings), stop)
        try:
            while not (running.done() or listens(port)):
                stop.wait(0.05)
            yield f"http://127.0.0.1:{port}/"
        finally:
            stop.set()
            running.result()


def scrape(port):
    with urlopen(f"http://127.0.0.1:{port}/metrics") as response:
        families = text_string_to_metric_families(response.read().decode())
    return [sample for family in families for sample in family.samples]


def check(port, route):
    try:
        with urlopen(f"http://127.0.0.1:{port}/{route}") as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
