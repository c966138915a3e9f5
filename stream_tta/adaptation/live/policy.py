"""The constants of live mode's rules. `make field` shows what a change to one does."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class LivePolicy:
    """Snapshots hold its fingerprint, so a replay under another policy says so."""

    # Evidence and levels: levels.py.
    evidence_half_life: float = 100
    """In frames, of a condition's gain and of its distance from the source."""
    evidence_floor: float = 3
    """Added to the gains' sum of squares, so that a steady but trifling gain proves nothing."""
    neutral_share: float = 0.3
    """The adapted model's share of the answer when the evidence favours neither model."""
    share_per_score: float = 0.2
    """What one standard error of evidence adds to that share."""
    most_share: float = 0.9
    """The frozen model keeps the rest, since two models that err apart are better together."""
    source_likeness: float = 1.5
    """A frame that is no evidence gets the frozen answer if it is so many times nearer to the
    source than to its condition. Nothing else would free a still or paused camera once cleaned."""
    sound_distance: float = 0.02
    """Nearer than this, in the variance between source images, frames look like the source's."""
    chance_margin: float = 3
    """Tracking starts so many times chance beyond that, so that the level does not flicker."""
    trial_frames: int = 60
    """Tracking goes on for at least so long before it is judged."""
    verdict_score: float = 2
    """So many standard errors against the adapted model end its tracking, or its learning."""
    rest_frames: int = 200
    """After so many, tracking that has failed is tried again."""
    lasting_half_life: float = 200
    """In frames, of the whole sensor's gain, by which it learns or stops learning."""
    learning_score: float = 4
    proof_share: float = 1
    """Learning starts once that gain has stood so many standard errors high, for this share of the
    batch size in frames."""
    recovered_frames: int = 1000
    """After so many in a row at the level frozen, the sensor gives up its own weights."""
    fault_credit: float = 1
    """The weight of what `prepare` found. In noise, a CIFAR-10 model is wrong and yet sure."""
    doubt_credit: float = 0.7
    doubt_power: float = 3
    """The weight of the frozen model's doubt. Where it has lost its way, as on ImageNet,
    the tracked model is often the better one and yet less sure."""

    # A sound camera: sampler.py.
    sampling_period: int = 19
    """One frame in so many is measured. It is a prime, so as not to keep step with the frames."""
    unsampled_frames: int = 100
    """A sensor's first frames are all measured. With fewer, a cleaned lens is recognised later."""
    quick_rate: float = 0.2
    slow_rate: float = 0.01
    """The latest frame's share in the chart's two averages."""
    alarm: float = 15
    alert_frames: int = 10
    """If their gap's square is so many times the usual, the next so many frames are measured."""

    # Tracking: tracking.py.
    group_frames: int = 20
    """The statistics move after each group of so many frames."""
    first_group_frames: int = 4
    """After a change they move sooner. Each group is then twice the one before."""
    tracking_half_life: float = 100
    """In frames. A fault outlasts the classes in view, so a long memory tells the two apart."""
    scene_distance: float = 0.1
    """A layer whose input is this far from the source's moves half-way."""
    chance_distance: float = 2
    """What chance adds to that for a single frame."""
    least_variety: float = 0.1
    """Both distances are divided by the frames' variety, since video such as the signs' shows few
    scenes. It counts as no less than this."""
    scene_frames: int = 50
    """Frames so far apart are taken to be of different scenes."""
    variety_rate: float = 0.02
    """The latest frame's share in the variety."""
    class_distance: float = 3
    """What a single class in view adds to it, in a layer where its part may be mistaken."""
    deep_share: float = 0.2
    """That is so in any layer of a bundle without classes, and in this share of the last, which
    mostly describe the class and would feed wrong answers back. One-class cameras need it."""
    axis_resistance: float = 12
    """Over the number of classes, how much less a layer moves along the axes on which source images
    differ most. Without it, ConvNeXt on the noisy car park takes every space for busy."""
    second_looks: int = 2
    """How often the first group after a change is answered again, to find its classes."""

    # Learning: learner.py, memory.py and the guard.
    update_delay: float = 0.9
    """From an update's start to its effect, as a share of the batch size. An update takes about as
    long as it takes to answer so many frames."""
    memory_share: float = 0.5
    """The frames that an update learns from, as a share of the batch size."""
    weight_scale: float = 0.11
    """The deviation of the weights on which the papers' rates are right: ResNet-20's. Adam's
    step is as long whatever their size, so smaller ones, such as ResNet-50's, get a lower rate."""
    least_filled: float = 0.5
    """The share of the memory that an update needs."""
    class_excess: float = 0.3
    """How much more than an even share of the frames one class may have had, lately."""
    class_half_life: float = 2000
    """In frames, of those shares."""
    anchor_frames: float = 5
    """With fewer frames of each class, an update's statistics say more of chance than the sensor,
    and move its anchor less. CIFAR-10 needs the anchor moved, and ImageNet needs it kept."""
    least_health: float = 0.4
    """An update with less is refused."""
    good_health: float = 0.7
    """A state with less serves, but is none to roll back to."""

    # Conditions: recogniser.py and clouds.py.
    most_conditions: int = 12
    kept_spectra: int = 600
    """Those of the latest frames. A condition with none of them is absent."""
    switch_rate: float = 0.3
    """How often a new scene's condition is drawn afresh. `mixed` needs it high, and clean frames
    between spells of fog need it under 1."""
    absent_frames: float = 5
    """A condition that is absent is as likely to come next as if it had had so many."""
    least_novelty: float = 0.03
    """What a frame counts for if it is just like the one before."""
    new_scene: float = 0.6
    """A frame counts in full so far from the one before: a squared distance for each number."""
    shaping_novelty: float = 0.5
    """A frame that counts for less says nothing of its cloud's shape."""
    least_spread: float = 0.05
    """What a cloud keeps of the photographs' shape, however still the picture."""
    first_spread: float = 0.3
    """A new cloud has the sensor's usual shape, and so much of the photographs' besides."""
    first_shape_frames: float = 20
    """That shape counts for so many frames."""
    tails: float = 8
    """The degrees of freedom of Student's t. With heavy tails, a single odd frame proves little."""
    shortest_onset: int = 3
    longest_onset: int = 60
    onset_evidence: float = 25
    onset_margin: float = 1.3
    """The latest frames open a condition if it gains so much log-likelihood: in all, and each."""
    review_frames: int = 50
    """So often, the clouds are searched for one that holds two conditions."""
    interleaved: float = 1.0
    """That is done if neighbouring frames differ by this much of what photographs do."""
    split_distance: float = 10
    """The squared distance between a cloud's halves beyond which it is split."""
    least_half: float = 12
    """In frames."""

    # Frames with nothing new in them: frame_filter.py. Levels run from 0 to 1.
    black_level: float = 10 / 255
    flat_contrast: float = 0.5 / 255
    """A frame whose thumbnail is nowhere brighter than the first, or is flatter, is blank."""
    remembered_frames: int = 256
    noise_level: float = 1 / 255
    likeness: float = 0.1
    """A frame is like one of those if it is within their noise, or this share of its contrast."""
    faint_detail: float = 4 / 255
    same_power: float = 0.3
    """It is repeated if the logarithms of its detail's power, above the faint, are as near."""

    # Dark frames: exposure.py.
    underexposed: float = 0.7
    """Of the source's mean brightness."""
    clipped: float = 0.02
    """The share of a frame's values that brightening may push past white."""

    # --class-prior: prior.py.
    prior_strengths: tuple[float, ...] = (0, 7, 40)
    """The candidates for how much a run of one class multiplies that class's odds."""
    prior_recency: float = 0.25
    """The latest frame's share in the recent classes."""
    prior_sharpness: float = 2
    """The power of their shares. At 1, a run also favours the classes that it is mistaken for."""
    prior_memory: float = 0.99
    """What each frame leaves of the evidence for a strength."""
    prior_toll: float = 0.45
    """The evidence that leaning must earn on each frame. A poor model's liking for a few classes
    foretells its answers a little in any order, and to lean on that would deepen it."""

    def memory_frames(self, batch_size: int) -> int:
        return math.ceil(self.memory_share * batch_size)

    def fingerprint(self, *facts: object) -> str:
        """With whatever else decides the answers, and is no setting."""
        return hashlib.sha256(json.dumps([asdict(self), *facts]).encode()).hexdigest()[:12]


POLICY = LivePolicy()
LEARN_AT_ONCE = LivePolicy(
    sound_distance=-math.inf, verdict_score=math.inf, learning_score=-math.inf, proof_share=0
)
"""Every sensor goes to its highest level, whatever the evidence. It shows what that can cost."""
