import sys

from stream_tta.settings.model import Compute

BATCH_SIZE = 16


class ConformSettings(Compute):
    method: str
    """The method to check, as for 'stream-tta run'."""
    bundle: str = "sample"
    """The bundle to check it on."""
    data: str = "sample"
    """Clean images that suit the bundle."""


def conform(settings: ConformSettings) -> dict[str, str | None]:
    """By each check's name, what went wrong, or None if it passed."""
    import numpy as np

    from stream_tta.corruptions import corrupt
    from stream_tta.corruptions.filters import benchmark_size
    from stream_tta.data import open_clean_data
    from stream_tta.errors import UsageError
    from stream_tta.images import fit
    from stream_tta.methods.choice import find_method
    from stream_tta.methods.conformance import BATCHES, Subject, run_checks
    from stream_tta.models.bundle import load_bundle
    from stream_tta.models.classifier import to_images
    from stream_tta.models.devices import select_device
    from stream_tta.models.threads import using_threads
    from stream_tta.scenarios.schedule import shuffled

    choice = find_method(settings.method)
    bundle = load_bundle(settings.bundle, select_device(settings.device))
    data, count = (
        open_clean_data(settings.data, settings.cache, settings.bit_depth),
        BATCHES * BATCH_SIZE,
    )
    if len(data) < count:
        raise UsageError(f"{settings.data} has {len(data)} images. Give --data at least {count}.")
    chosen, side = shuffled(range(len(data)), settings.seed)[:count], min(bundle.model.shape)
    clean = np.stack([fit(data.read(index), benchmark_size(side)) for index in chosen])
    noisy = corrupt(clean, "gaussian_noise", 1, [(settings.seed, index) for index in chosen])
    pixels = np.stack([bundle.manifest.preprocessing.fit(image) for image in noisy])
    batches = list(to_images(pixels, bundle.model.device).split(BATCH_SIZE))
    subject = Subject(lambda: choice.build(bundle, settings.seed, BATCH_SIZE), batches)
    with using_threads(settings.threads):
        return run_checks(subject)


def main(settings: ConformSettings) -> None:
    faults = conform(settings)
    for check, fault in faults.items():
        print(f"FAILED  {check}: {fault}." if fault else f"ok      {check}")
    if any(faults.values()):
        sys.exit(1)
