"""The models that have a name."""

import inspect
from collections.abc import Callable
from functools import cache, partial

from soilbayes.exceptions import unknown
from soilbayes.models.base import Model
from soilbayes.models.regression import q10_regression
from soilbayes.models.zhang import zhang_model

_ZHANG = {
    "4C": ("four pools, no moisture factors (Zhang's 4C_NOSM)", 4, False),
    "4C-SM": ("four pools with moisture factors (Zhang's 4C)", 4, True),
    "5C-NOSM": ("wet and dry DOC, no moisture factors", 5, False),
    "5C": ("wet and dry DOC, with moisture factors", 5, True),
    "6C": ("wet and dry DOC and enzymes, with moisture factors", 6, True),
}
CATALOGUE: dict[str, Callable[..., Model]] = {
    **{name: partial(zhang_model, name, *form) for name, form in _ZHANG.items()},
    "Q10": q10_regression,
}


@cache  # The same object every time, so that its compiled code is reused.
def model(name: str = "6C", **options: str) -> Model:
    """A model from the catalogue: 4C, 4C-SM, 5C-NOSM, 5C, 6C or Q10. Print it to see its parts.

    Args:
        name: Its name, in any letter case.
        options: For the pool models, ``oxygen="constant"`` stops oxygen from limiting uptake.
            For the two with five pools, ``new_doc`` says which new DOC is shared with the dry
            pores: all (``"split"``), input and dead microbes (``"necromass"``), or
            none (``"wet"``).
    """
    build = CATALOGUE.get(str(name).strip().upper())
    if build is None:
        raise unknown("model", name, CATALOGUE)
    valid = inspect.signature(build).parameters
    for option in options.keys() - valid.keys():
        raise unknown(f"option of {name} called", option, valid or ["none"])
    built = build(**options)
    object.__setattr__(built, "recipe", {"name": name.strip().upper(), **options})
    return built
