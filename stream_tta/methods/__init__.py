"""Adaptation methods, one to a file, and the registry that names them."""

from stream_tta.errors import unknown_name
from stream_tta.methods.base import Method
from stream_tta.methods.bn import BatchNorm
from stream_tta.methods.dplot import Dplot
from stream_tta.methods.source import Source
from stream_tta.methods.tent import Tent

METHODS: dict[str, type[Method]] = {"source": Source, "bn": BatchNorm, "tent": Tent, "dplot": Dplot}


def find_method(name: str) -> type[Method]:
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    return METHODS[name]
