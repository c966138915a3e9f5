"""One sensor's model: frames in, answers out. It knows no log, record, store or server.

Every caller answers through a step (step.py), which holds at most one frame of each sensor, and for
which a command is a barrier. It has three phases:
- Plan. Each sensor says which pixels go through which weights and statistics, and calls no network.
- Run (runner.py). All frames pass through the frozen model, and the tracked ones through one more
  network, each with its own row of a table of statistics. The table is filled anew for each step,
  so no slot is given out or saved. A sensor with its own weights gets its own pass.
- Finish. Each sensor blends its answers, and asks for tracking or an update. reporter.py makes the
  prediction, with what checkup/ has found.

modes.py puts batch mode and live mode together from parts, each of which declares its state with
stateful.py.
"""
