"""What is measured beside the training loop. To add a probe, subclass `Probe` in a module and list it here."""

from .code import CodeProbe
from .cost import CostProbe
from .node import NodeProbe
from .other_jobs import OtherJobsProbe
from .out_of_memory import OutOfMemoryProbe
from .output import OutputProbe
from .provenance import ProgramProbe
from .stacks import StackProbe

# The code comes last: it may wait as the run closes, and by then the others have stopped measuring.
PROBES = [ProgramProbe, NodeProbe, OutputProbe, OtherJobsProbe, StackProbe, OutOfMemoryProbe, CostProbe, CodeProbe]
