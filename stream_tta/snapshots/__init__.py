"""The snapshot format, and its stores: Redis and a directory.

A manifest is 32 bytes of SHA-256, and then a `SnapshotManifest` with a `version`, in msgpack. A
store keeps a list of them, newest first, and their chunks by SHA-256: in Redis as `manifests` and
`chunks`, and in a directory as a msgpack file and a folder of those names.

A sensor's chunks join into its `SensorState` (blobs.py). Its tensors are `method.*`, `drift.*`,
`examiner.*` and the `waiting` frames; with a sliding window, `ring` and `slot`; and in live mode:
- `checkpoint.*`, to which a rollback returns. Neither that nor `method.*` is there before the first
  update.
- `flight.*`, the frames of an update that is under way, which a restore runs again.
- `recogniser.*` and `statistics.current`, for the conditions, and under `condition.NUMBER` each
  one's `statistics`, `memory.*`, `group.*`, `drift.*` and `gate.*`.
- `learning.*`, `answer_prior.*`, `screen.*`, `sampler.*`, `counts.*`, `drift_reading` and
  `withheld`.

In live mode an empty tensor, `NETWORK.otherwise_as_bundle`, stands for all that equal the bundle's.
adaptation/live/upgrade.py opens versions 1 and 2.
"""
