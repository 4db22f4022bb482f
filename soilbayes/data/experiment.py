"""An experiment: collars in plots, under treatments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from soilbayes.data.site import Site
from soilbayes.exceptions import unknown


@dataclass(frozen=True, eq=False, repr=False)
class Experiment(Mapping[str, Site]):
    """Every collar of a study, by treatment. ``soilbayes.read(..., port="all")`` makes one.

    ``experiment["heated"]`` is a treatment's `Site`: the mean of its plots in each round of
    readings, with the collars behind it as ``replicates``. All treatments share one grid.

    Attributes:
        name: What reports call the experiment.
        treatments: Each treatment's site, by name. Any control comes first.
        notes: What reading chose, dropped and filled.
    """

    name: str
    treatments: Mapping[str, Site]
    notes: tuple[str, ...] = ()

    def __getitem__(self, treatment: object) -> Site:
        if str(treatment) not in self.treatments:
            raise unknown("treatment", treatment, self.treatments)
        return self.treatments[str(treatment)]

    def __contains__(self, treatment: object) -> bool:
        return str(treatment) in self.treatments

    def __iter__(self) -> Iterator[str]:
        return iter(self.treatments)

    def __len__(self) -> int:
        return len(self.treatments)
