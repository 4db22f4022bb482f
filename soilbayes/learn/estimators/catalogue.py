"""The 26 models of Dou and Yang (2018), by the paper's names."""

from collections.abc import Callable
from functools import partial

from soilbayes.learn.estimators.anfis import ANFISRegressor
from soilbayes.learn.estimators.ann import TRAINERS, ANNRegressor
from soilbayes.learn.estimators.base import ScaledRegressor
from soilbayes.learn.estimators.elm import ACTIVATIONS, ELMRegressor
from soilbayes.learn.estimators.memberships import MEMBERSHIPS
from soilbayes.learn.estimators.svm import KERNELS, SVMRegressor

_FAMILIES: dict[str, list[Callable[[], ScaledRegressor]]] = {
    "ANN": [partial(ANNRegressor, trainer) for trainer in TRAINERS],
    "ELM": [partial(ELMRegressor, activation) for activation in ACTIVATIONS],
    "ANFIS": [
        *(partial(ANFISRegressor, "grid", membership) for membership in MEMBERSHIPS),
        *(partial(ANFISRegressor, partition) for partition in ("subtractive", "fcm")),
    ],
    "SVM": [partial(SVMRegressor, kernel) for kernel in KERNELS],
}
BUILDERS = {
    f"{family}{number}": build
    for family, builders in _FAMILIES.items()
    for number, build in enumerate(builders, 1)
}
