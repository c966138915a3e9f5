"""What a worker offers to readers: its latest predictions, and what the dashboard shows.

store.py has the formats, as JSON with a `version`. `sights` and `activity` are hashes by sensor,
and the notices are lists. A role writes its pulse every two seconds, with a lifetime of ten years.
What is left of that tells its age, whatever the roles' clocks say.
"""
