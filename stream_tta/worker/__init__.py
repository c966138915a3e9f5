"""The worker: a model for each sensor, and the loop that commits their answers exactly once.

`Worker._round`, in loop.py, is the whole round. A record waits for its partition's turn (inbox.py,
scheduler.py), is decoded, and joins a step or becomes a dead letter (dispatcher.py). Answers and
offsets are committed in one transaction (committer.py). Only then does a thread write to Redis
(store_writer.py).

A worker that has lost a partition without noticing can do no harm. Kafka refuses its commits, and
each write to Redis checks a token that the next owner replaces. A worker uses its token only after
a commit has proved that it owns the partition.

Each commit has a JSON note in the offset's metadata. Its `recipe` is the snapshot's settings, so
that a rebuild from the log alone is exact. Its `waiting` says where each sensor's unanswered frames
begin, for about 200 sensors. Its `skipped` has the latest 20 stretches of stale frames, and the
worker skips no more until those are in a snapshot.
"""
