"""What is learned from source images, stage by stage."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor

from stream_tta.adaptation.live import faults
from stream_tta.data.image_sets import ImageSet
from stream_tta.methods import block_selection
from stream_tta.methods.base import Method
from stream_tta.methods.dplot import Dplot
from stream_tta.methods.source_data import Preparation
from stream_tta.methods.state import prefixed, section
from stream_tta.models.alignment import alignments
from stream_tta.models.alignment_places import add_alignments, has_batch_norm
from stream_tta.models.bundle import CHECKUP, TRACKING, Bundle
from stream_tta.models.norms import rebase
from stream_tta.models.outputs import Headed
from stream_tta.preparation import clean_accuracy, fault_trial, head, rates
from stream_tta.preparation.calibration import measure_standards
from stream_tta.preparation.effort import effort_for
from stream_tta.preparation.journal import Journal
from stream_tta.preparation.sampling import draw_images
from stream_tta.preparation.survey import survey
from stream_tta.progress import OnProgress
from stream_tta.settings.preparation import PreparationSettings

log = logging.getLogger(__name__)

QUICK_IMAGES = 2000
UNLABELLED_IMAGES = 5000
TRIAL_STEPS, QUICK_TRIAL_STEPS = 12, 6
LEAST_OF_A_CLASS = 3
"""If most images are of classes with fewer, the next frame's class is likely not among them."""
TOKEN_IMAGES, TOKEN_IMAGES_A_CLASS = 500, 20
"""A single token is one sample an image, so its statistics need so many."""
TOKEN_TABLE = 2**20
"""The most classes times tokens times channels in a layer: 8 MB of the bundle."""
MIXING_IMAGES = 100
"""With fewer, it is unknown how correlations vary from scene to scene."""
MIXING_CLASSES = 10
"""With fewer, correlations follow the classes in view, and no table takes their part out. Mixing
nearly doubles ConvNeXt's error on the noisy camera of the car park, which has two."""


class Stages:
    def __init__(
        self,
        bundle: Bundle,
        images: ImageSet,
        settings: PreparationSettings,
        journal: Journal,
        progress: OnProgress,
    ) -> None:
        self.bundle, self._images, self._settings = bundle, images, settings
        self._journal, self._progress = journal, progress
        self._generator = torch.Generator().manual_seed(settings.seed)
        most = QUICK_IMAGES if settings.quick else None if images.labelled else UNLABELLED_IMAGES
        self._source = draw_images(images, bundle, settings, most)
        # The paper's preparation trains whole blocks at its own rate, which only ResNets stand.
        self._as_the_paper = has_batch_norm(bundle.model) and not settings.quick
        self._selects = self._as_the_paper and not settings.blocks
        self._warmup_samples = settings.warmup_samples if self._as_the_paper else 0
        self.effort = effort_for(bundle.model) if settings.quick else 1
        steps = math.ceil(self.effort * QUICK_TRIAL_STEPS) if settings.quick else TRIAL_STEPS
        self._trial_steps = steps if len(images) >= rates.BATCH_SIZE else 0

    def learn_all(self, methods: Mapping[str, type[Method]]) -> Bundle:
        settings = self._settings
        if not settings.quick:
            log.info("A full preparation takes long. For live mode, --quick is enough.")
        self._fit_head()
        accuracy = self._check_accuracy()
        self._measure_source()
        if self._selects:
            self._select_blocks()
        given = Preparation(self._source, self._warmup_samples, 1, self._generator, self._progress)
        self._keep(prefixed("dplot", self._stage("dplot", Dplot.prepare, self.bundle, given)))
        standards = measure_standards(self.bundle, self._source, settings.seed)
        self._keep(prefixed(CHECKUP, standards.tensors()))
        trial = self._try_out(accuracy) if self._trial_steps else None
        tracked = self._try_faults() if self._trial_steps else None
        for key, kind in methods.items():
            self._keep(prefixed(key, self._prepare(key, kind)))
        noted = {"source", "seed", "threshold", "rechecks", "warmup_samples", "window", "quick"}
        self._revise(
            preparation={
                **self.bundle.manifest.preparation,
                **settings.model_dump(include=noted),
                "warmup_samples": self._warmup_samples,
                "source_images": len(self._images),
                "source_sha256": self._images.sha256,
                "official_source": self._images.official,
                "batch_size": self._source.batch_size,
                "clean_accuracy": accuracy,
                "trial": trial,
                "faults": tracked,
            }
        )
        return self.bundle

    def learn_methods(self, methods: Mapping[str, type[Method]]) -> Bundle:
        """For a bundle that has all else."""
        if methods and not self._images.labelled:
            self._survey()
        for key, kind in methods.items():
            self._keep(prefixed(key, self._prepare(key, kind)))
        return self.bundle

    def _stage(
        self, name: str, work: Callable[..., Mapping[str, Tensor]], *arguments: Any
    ) -> Mapping[str, Tensor]:
        return self._journal.stage(name, self._generator, partial(work, *arguments))

    def _keep(self, prepared: Mapping[str, Tensor]) -> None:
        self.bundle = replace(self.bundle, prepared={**self.bundle.prepared, **prepared})

    def _revise(self, **fields: Any) -> None:
        self.bundle = replace(self.bundle, manifest=self.bundle.manifest.model_copy(update=fields))

    def _fit_head(self) -> None:
        if isinstance(network := (model := self.bundle.model).network, Headed):
            given = model, self._source, len(self.bundle.manifest.classes), self._progress
            network.fitted_head.load_state_dict(self._stage("head", head.fit_head, *given))

    def _check_accuracy(self) -> float | None:
        if not self._images.labelled:
            return None
        given = self.bundle, self._source, self._progress, self._settings.quick
        found = self._stage("accuracy", lambda: _numbers(clean_accuracy.check_accuracy(*given)))
        return found["numbers"].item()

    def _survey(self) -> dict[str, Tensor]:
        """Images that have no labels get the model's own."""
        classes, seed = len(self.bundle.manifest.classes), self._settings.seed
        given = self.bundle.model, self._source, classes, seed, self._progress
        found = dict(self._stage("survey", survey, *given, self._images.labelled))
        self._source = replace(self._source, labels=found.pop("labels"))
        return found

    def _select_blocks(self) -> None:
        settings, rounds = self._settings, count()

        def measure(blocks: list[str], generator: torch.Generator, stage: str) -> dict[str, float]:
            number = next(rounds)
            return block_selection.measure_blocks(
                *(self.bundle.model, blocks, self._source, generator),
                lambda _, *at: self._progress(stage, *at),
                lambda name, work: self._journal.stage(f"{number} {name}", generator, work),
            )

        candidates = [block.name for block in self.bundle.manifest.blocks]
        # Rechecks draw apart, so that the warm-up is the same however many there are.
        spare = torch.Generator().manual_seed(settings.seed + 1)
        blocks = block_selection.select_blocks(
            measure(candidates, self._generator, "Selecting blocks"),
            settings.threshold,
            lambda some: measure(some, spare, "Rechecking close scores"),
            settings.rechecks,
        )
        self._revise(blocks=blocks)

    def _measure_source(self) -> None:
        model, images = self.bundle.model, len(self._source.labels)
        if not has_batch_norm(model):
            classes = len(self.bundle.manifest.classes)
            enough = images >= max(TOKEN_IMAGES, TOKEN_IMAGES_A_CLASS * classes)
            widest = TOKEN_TABLE // classes if enough else 0
            mixed = images >= MIXING_IMAGES and classes >= MIXING_CLASSES
            add_alignments(model, widest, mixed=mixed)
            if not alignments(model.network):
                log.warning("No block's input can be aligned, so the model will gain little.")
        found = self._survey()
        tables, labels = section(found, "classes"), self._source.labels
        if not self.bundle.manifest.architecture.startswith(rates.PAPERS) or alignments(model):
            for name, table in tables.items():
                rebase(model.network.get_submodule(name), table.mean(1))
        if (labels.bincount()[labels] >= LEAST_OF_A_CLASS).double().mean() >= 0.5:
            self._keep(prefixed("classes", tables))
        self._keep(prefixed(TRACKING, section(found, TRACKING)))

    def _try_out(self, accuracy: float | None) -> dict[str, float]:
        seed = self._settings.seed
        given = self.bundle, self._source, accuracy, self._trial_steps, seed, self._progress
        found = self._stage("trial", lambda: _numbers(*rates.try_default_method(*given)))
        trial = rates.Trial(*found["numbers"].tolist())
        self.bundle = rates.lowered(self.bundle, trial.lowering)
        self._revise(least_frozen_weight=trial.frozen_weight)
        if trial.lowering < 1:
            message = "Learning did harm in a trial, so its rates are multiplied by %g."
            log.warning(message, trial.lowering)
        if trial.harms:
            log.warning(
                "In a trial, batch mode was worse than the frozen model. Use live mode, and see "
                "with --shadow whether it helps. If a mirror changes the class, add --no-flip."
            )
        return {
            "frames": int(trial.frames),
            "labelled": self._images.labelled,
            "frozen_error": trial.frozen_error,
            "error": trial.error,
            "blended_error": trial.blended_error,
        }

    def _try_faults(self) -> list[dict[str, Any]]:
        given = self.bundle, self._source, self._settings.seed, self._progress, self.effort
        found = self._stage("faults", fault_trial.try_tracking, *given)
        self._keep(prefixed(faults.KEY, {name: found[name] for name in faults.KnownFaults._fields}))
        return fault_trial.describe(found)

    def _prepare(self, key: str, kind: type[Method]) -> Mapping[str, Tensor]:
        usual = self.bundle.manifest.batch_size
        source = replace(self._source, batch_size=self._settings.window or usual)
        # Each draws apart, so that what it gets does not depend on the others.
        generator = torch.Generator().manual_seed(self._settings.seed)
        given = source, self._warmup_samples, source.batch_size / usual, generator, self._progress
        return self._journal.stage(
            key, generator, partial(kind.prepare, self.bundle, Preparation(*given))
        )


def _numbers(*values: float) -> dict[str, Tensor]:
    return {"numbers": torch.tensor(values, dtype=torch.float64)}
