"""A worker whose live sensors learn at once, for tests of what happens around an update."""

from stream_tta import WorkerSettings, launch, work
from stream_tta.adaptation import factory
from stream_tta.adaptation.live.policy import LEARN_AT_ONCE


def main(settings: WorkerSettings):
    factory.POLICY = LEARN_AT_ONCE
    work(settings)


if __name__ == "__main__":
    launch(main)
