"""Records on the wire, and the logs that carry them: Kafka, or lists in this process.

Inside the program every record is msgpack, which transactions.py turns into JSON on its way out.

To add a kind, define it in records.py, list it in schemas.py and run `make docs`. One for the
frames topic is also listed in frames.py, and gets a case in the worker's dispatcher, which would
else take it for a flush. If it changes a sensor, keep that in `SensorStatus`, and decide whether it
outlives --start-afresh. If it ends a sensor's history, tell worker/warming.py; if it makes or
removes one, producer/roster.py. A new command needs only an `Action`.

A new optional field needs no new version, since readers ignore what they do not know.
"""
