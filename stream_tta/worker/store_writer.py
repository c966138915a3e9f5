"""Writes a partition's committed predictions and snapshots to their stores, off the hot path."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from stream_tta.adaptation.state import SensorState
from stream_tta.errors import FencedError, StoreError
from stream_tta.feeds.store import KEPT_PREDICTIONS, FeedStore, StreamEntry
from stream_tta.snapshots.blobs import to_chunks
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.snapshots.store import SnapshotStore
from stream_tta.worker.dashboard_feed import DashboardFeed
from stream_tta.worker.sensor_cache import Changed

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
GATHER_SECONDS = 0.25
"""Between writes. One for each live frame would take the interpreter from the next frame."""
_POST_SECONDS = 2


class Access(Enum):
    """To the stores. A partition is answered whatever this is."""

    UNCLAIMED = auto()
    """At first, and after a write was refused. Nothing is tried until `start`."""
    WRITING = auto()
    FAILING = auto()
    """The store is down or full. The writer holds on, and then catches up."""
    CLOSED = auto()


class Capture(NamedTuple):
    """A snapshot that has yet to be written."""

    manifest: SnapshotManifest
    """With the blobs of the sensors that have not changed."""
    changed: Changed


class StoreWriter:
    def __init__(
        self, number: int, snapshots: SnapshotStore, feeds: FeedStore, feed: DashboardFeed
    ) -> None:
        self.access = Access.UNCLAIMED
        self.published: SnapshotManifest | None = None
        """The latest snapshot that the store is known to hold."""
        self._number, self._snapshots, self._feeds, self._feed = number, snapshots, feeds, feed
        self._post_due, self._undeleted = 0.0, set[str]()
        self._entries: deque[StreamEntry] = deque(maxlen=KEPT_PREDICTIONS)
        self._capture: Capture | None = None
        self._changed = threading.Condition()
        self._crash: Exception | None = None
        self._thread = threading.Thread(target=self._serve, name=f"writer-{number}", daemon=True)
        self._thread.start()

    @property
    def busy(self) -> bool:
        """Whether a snapshot is on its way. There is one at a time, which bounds the memory."""
        if self._crash:
            raise self._crash
        return self._capture is not None

    def start(self, published: SnapshotManifest | None) -> None:
        """The claim is ours."""
        with self._changed:
            self.published, self._capture, self.access = published, None, Access.WRITING
            self._changed.notify_all()

    def add(self, entries: Iterable[StreamEntry] = (), capture: Capture | None = None) -> None:
        with self._changed:
            self._entries.extend(entries)
            self._capture = capture or self._capture
            self._changed.notify_all()

    def drain(self, deadline: float) -> bool:
        """Wait until all is written, or a write fails. Returns whether all is written."""
        with self._changed:
            self._changed.wait_for(lambda: not self._can_write(), deadline - time.monotonic())
            return not self._entries and self._capture is None

    def close(self, deadline: float) -> None:
        """Begin no more writes, and wait until then for the one that is under way."""
        with self._changed:
            self.access = Access.CLOSED
            self._changed.notify_all()
        self._thread.join(deadline - time.monotonic())

    def _can_write(self) -> bool:
        return self.access is Access.WRITING and bool(self._entries or self._capture)

    def _closed(self) -> bool:
        return self.access is Access.CLOSED

    def _serve(self) -> None:
        while not self._closed():
            with self._changed:
                # Waking with nothing to write checks the claim, and so notices a store's lost data.
                self._changed.wait_for(lambda: self._closed() or self._can_write(), RETRY_SECONDS)
                if self.access in (Access.UNCLAIMED, Access.CLOSED):
                    continue
            access = self._attempt(failing=self.access is Access.FAILING)
            with self._changed:
                if not self._closed():
                    self.access = access
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closed() or self._capture, GATHER_SECONDS)

    def _attempt(self, *, failing: bool) -> Access:
        try:
            self._write(failing=failing)
        except FencedError:
            return Access.UNCLAIMED
        except StoreError as error:
            if not failing:
                message = "Partition %d cannot be saved (%s). Answering goes on."
                log.warning(message, self._number, error)
            return Access.FAILING
        except Exception as error:  # for the main thread, which must not run on without snapshots
            self._crash = error
            return Access.FAILING
        if failing:
            log.warning("Partition %d is being saved again.", self._number)
            self.published = None  # the store may have come back with older data
        return Access.WRITING

    def _write(self, *, failing: bool) -> None:
        with self._changed:
            entries, capture = list(self._entries), self._capture
        if capture and (failing or self.published is None):
            self._snapshots.collect()  # an attempt that failed, ours or another's, may leave chunks
        # Predictions first: once the snapshot is out, no replay will make them again.
        self._feeds.append(entries)
        with self._changed:
            while entries and self._entries and self._entries[0][:2] <= entries[-1][:2]:
                self._entries.popleft()
        if capture:
            self._post()  # nor will any retire a sensor again
            self._publish(capture)
        if capture or time.monotonic() >= self._post_due:
            self._post()

    def _post(self) -> None:
        """The retired sensors of a posting that fails are named in the next."""
        self._post_due, posting = time.monotonic() + _POST_SECONDS, self._feed.take()
        self._undeleted |= posting.retired
        self._feeds.post(posting._replace(retired=self._undeleted))
        self._undeleted = set()

    def _publish(self, capture: Capture) -> None:
        blobs = {
            name: self._snapshots.write_blob(
                to_chunks(own) if isinstance(own, SensorState) else own
            )
            for name, own in capture.changed.items()
        }
        manifest = capture.manifest.model_copy(update={"sensors": capture.manifest.sensors | blobs})
        self._snapshots.publish(manifest)
        self._feed.add_snapshot(self._number, manifest.offset)
        self.published, self._capture = manifest, None
