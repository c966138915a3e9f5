"""Writes committed predictions and snapshots to their store, off the hot path."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable

from stream_tta.errors import StoreError
from stream_tta.snapshots.blobs import State, to_chunks
from stream_tta.snapshots.manifest import SnapshotManifest
from stream_tta.snapshots.store import KEPT_PREDICTIONS, Answer, FencedError, PartitionStore
from stream_tta.worker.bulletin import Bulletin
from stream_tta.worker.partition import Cut

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1
_POST_SECONDS = 2
_GATHER_SECONDS = 0.25
"""Between writes. One for each live frame would take the interpreter from the next frame."""


class Keeper:
    """One partition's writer. While the store is down or full it holds on, and then catches up."""

    def __init__(
        self,
        number: int,
        store: PartitionStore,
        published: SnapshotManifest | None,
        bulletin: Bulletin,
    ) -> None:
        self.published = published
        """The latest snapshot that the store is known to hold."""
        self.fenced = False
        """Whether a write was refused. Nothing more is tried until `unfence`."""
        self.failing = False
        """Whether the store is down or full."""
        self._number = number
        self._store = store
        self._bulletin = bulletin
        self._post_due = 0.0
        self._answers: deque[Answer] = deque(maxlen=KEPT_PREDICTIONS)
        self._cut: Cut | None = None
        self._changed = threading.Condition()
        self._closed = False
        self._crash: Exception | None = None
        threading.Thread(target=self._serve, name=f"keeper-{number}", daemon=True).start()

    @property
    def busy(self) -> bool:
        """Whether a snapshot is on its way. There is one at a time, which bounds the memory."""
        if self._crash:
            raise self._crash
        return self._cut is not None

    def add(self, answers: Iterable[Answer] = (), cut: Cut | None = None) -> None:
        with self._changed:
            self._answers.extend(answers)
            self._cut = cut or self._cut
            self._changed.notify_all()

    def unfence(self) -> None:
        """The claim is ours again. The store may have lost anything, so nothing is built on."""
        with self._changed:
            self.published, self._cut, self.fenced = None, None, False
            self._changed.notify_all()

    def drain(self, seconds: float) -> bool:
        """Wait until all is written, or a write fails. Returns whether all is written."""
        with self._changed:
            self._changed.wait_for(lambda: self._idle or self.fenced or self.failing, seconds)
            return self._idle

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    @property
    def _idle(self) -> bool:
        return not self._answers and self._cut is None

    def _serve(self) -> None:
        while True:
            with self._changed:
                # Waking with nothing to write checks the claim, and so notices a store's lost data.
                self._changed.wait_for(
                    lambda: self._closed or not (self._idle or self.fenced or self.failing),
                    _RETRY_SECONDS,
                )
                if self._closed:
                    return
                if self.fenced:
                    continue
            self._attempt()
            with self._changed:
                self._changed.notify_all()
                self._changed.wait_for(
                    lambda: self._closed or self._cut is not None, _GATHER_SECONDS
                )

    def _attempt(self) -> None:
        try:
            self._write()
        except FencedError:
            self.fenced = True
        except StoreError as error:
            if not self.failing:
                log.warning(
                    "Partition %d cannot be saved (%s). Answering goes on.", self._number, error
                )
            self.failing = True
        except Exception as error:  # for the main thread, which must not run on without snapshots
            self._crash, self.failing = error, True
        else:
            if self.failing:
                log.warning("Partition %d is being saved again.", self._number)
                self.published = None  # the store may have come back with older data
            self.failing = False

    def _write(self) -> None:
        with self._changed:
            answers, cut = list(self._answers), self._cut
        if cut and (self.failing or self.published is None):
            self._store.collect()  # an attempt that failed, ours or another's, may have left chunks
        # Predictions first: once the snapshot is out, no replay will make them again.
        self._store.append(answers)
        with self._changed:
            while answers and self._answers and self._answers[0][:2] <= answers[-1][:2]:
                self._answers.popleft()
        if cut:
            self._publish(cut)
        if cut or time.monotonic() >= self._post_due:
            self._post_due = time.monotonic() + _POST_SECONDS
            if any(posting := self._bulletin.take()):
                self._store.post(posting)

    def _publish(self, cut: Cut) -> None:
        blobs = {
            name: self._store.write_blob(to_chunks(state) if isinstance(state, State) else state)
            for name, state in cut.changed.items()
        }
        manifest = cut.manifest.model_copy(update={"sensors": cut.manifest.sensors | blobs})
        self._store.publish(manifest)
        self._bulletin.add_snapshot(self._number, manifest.offset)
        self.published, self._cut = manifest, None
