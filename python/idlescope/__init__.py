"""How busy was the GPU, and why was it idle? Mark the loop, and read the summary at exit.

for batch in idlescope.batches(loader):
    with idlescope.scope("forward"):
        loss = model(batch)
"""

from . import _process
from ._batches import batches
from ._native import Scope, data, finish, rest, scope, start, step
from ._summary import Summary, snapshot

__all__ = [
    "Scope",
    "Summary",
    "batches",
    "data",
    "finish",
    "rest",
    "scope",
    "snapshot",
    "start",
    "step",
]

_process.prepare()
