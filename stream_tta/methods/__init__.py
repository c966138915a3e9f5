"""Adaptation methods, one to a file, and the registry that names them.

To add one, write it as a user would, list it in `METHODS`, and name it in the help of --method and
in docs/methods.md. The conformance tests and those on a pretend GPU then cover it. Test its
arithmetic against a plain transcription of its paper. If its `prepare` is to run by default, add it
to `make_bundle`.
"""

from stream_tta.methods.adacontrast import AdaContrast
from stream_tta.methods.base import Method
from stream_tta.methods.bn import BatchNorm
from stream_tta.methods.cotta import Cotta
from stream_tta.methods.dplot import Dplot
from stream_tta.methods.eata import Eata, Eta
from stream_tta.methods.rdumb import RDumb
from stream_tta.methods.rmt import Rmt
from stream_tta.methods.roid import Roid
from stream_tta.methods.sar import Sar
from stream_tta.methods.source import Source
from stream_tta.methods.tent import Tent

METHODS: dict[str, type[Method]] = {
    "source": Source,
    "bn": BatchNorm,
    "tent": Tent,
    "adacontrast": AdaContrast,
    "cotta": Cotta,
    "eata": Eata,
    "sar": Sar,
    "rmt": Rmt,
    "dplot": Dplot,
    "eta": Eta,
    "rdumb": RDumb,
    "roid": Roid,
}
"""The paper's nine, in its order, and then the others."""
