"""Live mode: answers at once, for sensors that see long runs of one class.

policy.py has the constants of all that follows.

One network answers. It is the mean, weight by weight, of the method's networks, which is about as
accurate as asking each, for half the work. An answer is the weighted geometric mean of its
probabilities and the frozen model's.

The evidence (levels.py) sets that weight. A frame counts for the adapted model by how much surer
that is, and a t-test over the condition's last few hundred frames decides. To differ earns nothing.
Confidence misleads in three known ways:
- A fault leaves a model wrong and sure. What `prepare` found with labels is added, as far as the
  frames resemble each of its faults (faults.py).
- The frozen model has lost its way, and the better model is the less sure. So its doubt counts
  against it.
- A method trains its model to be sure. So tracking must prove itself before any learning, and the
  guard judges an update by its agreement with the frozen weights, on equally many frames of each
  class.

A condition (recogniser.py) is a cloud of frames' spectra, which need no model. It is a look and not
a diagnosis: classes that look very unlike can get one each, and a slow change stays in one. A new
one starts from the statistics of the one that its frames were taken for. When all are in use, the
least used of the absent ones gives up its place and its number.

Tracking (tracking.py) passes each group of frames through the network again. At each norm layer it
subtracts what the classes in view normally contribute, and follows what remains. A layer moves only
as far as its gap stands out from what scenes do, and less along the axes on which source images
differ most, so that a tracker that has mistaken the class cannot confirm itself. New weights change
what each layer receives. That shift is measured on the update's frames, and applied to all
statistics.

An update (learner.py) learns from the latest frames of each answered class (memory.py). A camera
that sees one class is never trained, since its other "classes" would all be mistakes.
"""
