"""Answers over HTTP. A request becomes a record, so it is answered as any other frame is."""
