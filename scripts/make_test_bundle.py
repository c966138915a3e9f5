"""Make the bundle that most tests use: the sample's model, trained on its images at 8 pixels.

A step of it takes a fraction of the time. Tests of accuracy use the sample's own.
"""

from pathlib import Path

import numpy as np

from make_sample import train, write_bundle
from stream_tta.data import open_clean_data
from stream_tta.images import fit

FOLDER = Path(__file__).parents[1] / "tests/fixtures/tiny-bundle"
SIDE = 8

if __name__ == "__main__":
    data = open_clean_data("sample", training=True)
    grey = np.stack([fit(data.read(index), SIDE)[..., 0] for index in range(len(data))])
    model = train((grey, data.labels.values.astype(np.uint8)), SIDE, epochs=12)
    write_bundle(model, FOLDER, input_size=SIDE, warmup_samples=2000)
