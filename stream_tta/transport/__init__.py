"""Records on the wire, and the logs that carry them: Kafka, or lists in this process."""
