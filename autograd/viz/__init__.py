"""Seeing what backpropagation did.

`recording` keeps summaries on the nodes, `graph` reads them into vertices, and `diagnosis` looks for faults.
`outline` and `folding` choose what gets a card, `scene` describes the picture, and `dot` and `page` write it.
"""

from autograd.viz.anomaly import AnomalyError, detect_anomaly, set_detect_anomaly
from autograd.viz.diagnosis import diagnose
from autograd.viz.drawing import Drawing, draw
from autograd.viz.findings import Finding
from autograd.viz.history import GradientHistory
from autograd.viz.recording import record

__all__ = [
    "AnomalyError",
    "Drawing",
    "Finding",
    "GradientHistory",
    "detect_anomaly",
    "diagnose",
    "draw",
    "record",
    "set_detect_anomaly",
]
