"""What every long step is handed."""

from dataclasses import dataclass, field

from soilbayes.fitting.checkpoint import Journal
from soilbayes.progress import Progress
from soilbayes.runtime.devices import CPU, Device


@dataclass(frozen=True)
class Workspace:
    """The cores and the device to use, where to show progress, and where to note results."""

    cores: int = 1
    device: Device = CPU
    progress: Progress = field(default_factory=lambda: Progress(False))
    journal: Journal = field(default_factory=Journal)
