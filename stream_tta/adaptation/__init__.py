"""One sensor's model: frames in, answers out. It knows no log, record, store or server."""
