"""Seeing what backpropagation did.

`recording` keeps summaries on the nodes and reads them into vertices, and `diagnosis` looks there for faults.
`scene` describes a picture of them, `render` writes it, and `drawing` joins the four. Each imports only those
before it.
"""

from autograd.viz.diagnosis.anomaly import AnomalyError, detect_anomaly, set_detect_anomaly
from autograd.viz.diagnosis.checks import diagnose
from autograd.viz.diagnosis.findings import Finding
from autograd.viz.drawing import Drawing, draw
from autograd.viz.plots.history import GradientHistory
from autograd.viz.recording.recorder import record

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
