"""Makes a bundle from a model and source images.

With source images, the stages are the clean accuracy, a survey of the norm layers' inputs, a trial
of learning (rates.py), a trial of tracking (fault_trial.py) and, unless it is quick, the paper's.

Except in the paper's networks, BatchNorm first gets the source images' statistics, since the stored
ones are often of other images. The layer's scale and shift take up the difference, so the frozen
model answers as before.

So short a trial finds ruin, but not a slow decline, which is left to live mode's guard. A model's
own training images flatter it in the trials. So with a clean accuracy of 99% or more, the frozen
model keeps no share if the adapted one alone clearly beats it.
"""
