"""Which sensor sees what, and when: a scenario and a data set make frames and their labels."""
