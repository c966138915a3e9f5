"""What the tests against transcriptions share."""

import torch

from stream_tta.methods.source_data import Preparation, SourceData
from stream_tta.progress import silent


def assert_near(ours, theirs, tolerance=1e-9):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance, check_dtype=False)


def source_data(batches, loaded):
    """Of the classes 0, 2 and 4. `loaded` collects each batch's indices."""
    images = torch.cat(batches).double()

    def read(indices):
        loaded.append(indices)
        return images[indices]

    return SourceData(read, torch.arange(32) % 3 * 2, batch_size=12), images


def preparation(source, warmup_samples=0, rate_scale=1):
    return Preparation(source, warmup_samples, rate_scale, torch.Generator().manual_seed(0), silent)
