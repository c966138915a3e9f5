"""`serve` under idle connections, signals, power cuts and a full disk."""

import os
import socket
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest
import requests

from harness import TINY
from in_memory import NOISE, png
from routes import scrape, served
from stream_tta import ServeSettings, UsageError, serve, web_server
from stream_tta.errors import StoreError
from stream_tta.snapshots.directory_store import FOLDER, DirectoryStore
from stream_tta.transport import journal
from stream_tta.transport.journal import JournalledLog
from stream_tta.transport.log import Commit, Outgoing, Topic

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def alone(free_port, tmp_path):
    given = {"bundle": TINY, "method": "bn", "engine": "torch", "state": tmp_path}
    return lambda **more: served(free_port(), serve, ServeSettings, **given | more)


def post(url, number=0):
    return requests.post(f"{url}sensors/cam/frames", png(NOISE[number]))


def connect(url, sending=b""):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), 30)
    connection.sendall(sending)
    return connection


def answer_on(connection):
    said = b""
    while not said.endswith((b'"', b"}")) and (more := connection.recv(1000)):
        said += more
    return said


def test_silent_connections_are_closed_and_used_ones_are_kept(alone, monkeypatch):
    monkeypatch.setattr(web_server, "HEAD_SECONDS", 0.2)
    with alone() as url, connect(url, HEALTH) as used:
        assert b"200" in answer_on(used)
        for sending in (b"", HEALTH[:-5]):
            with connect(url, sending) as silent:
                assert silent.recv(1) == b""
        used.sendall(b"POST /nowhere HTTP/1.1\r\nHost: localhost\r\nContent-Length: 4\r\n\r\n")
        assert b"404" in answer_on(used)
        used.sendall(b"late")
        time.sleep(5)  # uvicorn's own limit
        used.sendall(HEALTH)
        assert b"200" in answer_on(used)
        used.sendall(HEALTH[:-5])
        assert used.recv(1) == b""


def test_idle_connections_make_room_for_new_ones(alone, monkeypatch):
    monkeypatch.setattr(web_server, "_MOST_FILES", 256)
    monkeypatch.setattr(web_server, "HEAD_SECONDS", 600)
    with alone() as url, ExitStack() as stack:
        idle = []
        for _ in range(20):
            idle += [stack.enter_context(connect(url)) for _ in range(10)]
            assert requests.get(f"{url}healthz").ok
        assert idle[0].recv(1) == b""
        assert post(url).ok


@pytest.mark.parametrize("full_disk", [False, True])
def test_requests_in_flight_are_answered_or_told_to_come_again(
    alone, full_disk, monkeypatch, caplog
):
    commit, release = JournalledLog.commit, threading.Event()

    def slowly(*arguments):
        release.wait(30)
        if full_disk:
            raise StoreError("No space left on device")
        commit(*arguments)

    with ThreadPoolExecutor(4) as pool, ExitStack() as stack:
        if full_disk:
            stack.enter_context(pytest.raises(StoreError, match="No space"))
        head = b"POST /sensors/a/frames HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n"
        with alone() as url:
            monkeypatch.setattr(JournalledLog, "commit", slowly)
            unfinished = connect(url, head)
            posts = [pool.submit(post, url, number) for number in range(4)]
            waiting = ("stream_tta_server_waiting", {}, 4)
            while waiting not in [one[:3] for one in scrape(urlsplit(url).port)]:
                time.sleep(0.01)
            threading.Timer(0.2, release.set).start()
    assert [one.result().status_code for one in posts] == [503 if full_disk else 200] * 4
    with unfinished:
        assert b" 503 " in answer_on(unfinished)
    assert not any(record.exc_info for record in caplog.records)


def test_the_log_is_replayed_from_its_file_in_parts_and_the_file_shrinks(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_REPLAYED_BYTES", 250_000)
    with closing(sqlite3.connect(file := tmp_path / "log.sqlite")) as earlier:
        earlier.execute("CREATE TABLE frames (position INTEGER PRIMARY KEY, record BLOB)")
    with closing(JournalledLog(file)) as log:
        log.poll()
        log.topics.append(Outgoing(Topic.FRAMES, b"cam", bytes([n]) * 10**5) for n in range(10))
        log.commit([], {0: Commit(10)})
        log.seek(0, 2)
        polls = [[record.value[0] for record in log.poll().records] for _ in range(4)]
        assert polls == [[2, 3, 4], [5, 6, 7], [8, 9], []]
        assert not log.topics.read(Topic.FRAMES)
        log.trim(9)
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 200_000


@pytest.mark.parametrize("spoil", [lambda path: path.write_bytes(b""), os.unlink])
def test_lost_manifests_stop_it_before_it_deletes_the_models(alone, spoil, tmp_path):
    with alone() as url:
        assert all(post(url, number).ok for number in range(3))
    with closing(JournalledLog(tmp_path / "log.sqlite")) as log:
        log.trim(2)
    chunks = set(tmp_path.glob(f"{FOLDER}/chunks/*"))
    spoil(tmp_path / FOLDER / "manifests")
    with pytest.raises(UsageError, match="--start-afresh"), alone():
        pass
    assert set(tmp_path.glob(f"{FOLDER}/chunks/*")) == chunks
    with alone(start_afresh=True) as url:
        assert post(url).ok


def test_a_chunk_and_its_name_are_on_the_disk_before_it_counts_as_written(tmp_path, monkeypatch):
    (store := DirectoryStore(tmp_path)).claim()
    synced = []
    monkeypatch.setattr(os, "fsync", lambda handle: synced.append(os.fstat(handle).st_ino))
    (name,) = store.write_blob([b"model"])
    assert synced == [(tmp_path / "chunks" / part).stat().st_ino for part in (name, "")]
