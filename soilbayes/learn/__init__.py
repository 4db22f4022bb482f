"""Machine learning for soil and tower fluxes. It needs the ``ml`` extra; see docs/learning.md."""

from soilbayes.learn.extra import library

library("sklearn")

from soilbayes.data.tower import read_tower
from soilbayes.learn.board import Leaderboard, leaderboard
from soilbayes.learn.estimators.anfis import ANFISRegressor
from soilbayes.learn.estimators.ann import ANNRegressor
from soilbayes.learn.estimators.elm import ELMRegressor
from soilbayes.learn.estimators.svm import SVMRegressor
from soilbayes.learn.explanation import Explanation, explain
from soilbayes.learn.figures import (
    plot_benchmark,
    plot_dependence,
    plot_forecasts,
    plot_importance,
    plot_leaderboard,
    plot_local,
    plot_partial,
)
from soilbayes.learn.learners import LEARNERS, TREES, Learner
from soilbayes.learn.page import write_leaderboard
from soilbayes.learn.samples import Samples, samples
from soilbayes.learn.selection import Selector
from soilbayes.learn.towers.filling import fill_gpp
from soilbayes.learn.towers.outputs import plot_tower_scatter, plot_tower_series, write_tower
from soilbayes.learn.towers.protocol import TOWER_MODELS, TowerStudy, tower_study
from soilbayes.learn.training import Trained, train
from soilbayes.learn.validation import Benchmark, ablation, benchmark

__all__ = [
    "LEARNERS",
    "TOWER_MODELS",
    "TREES",
    "ANFISRegressor",
    "ANNRegressor",
    "Benchmark",
    "ELMRegressor",
    "Explanation",
    "Leaderboard",
    "Learner",
    "SVMRegressor",
    "Samples",
    "Selector",
    "TowerStudy",
    "Trained",
    "ablation",
    "benchmark",
    "explain",
    "fill_gpp",
    "leaderboard",
    "plot_benchmark",
    "plot_dependence",
    "plot_forecasts",
    "plot_importance",
    "plot_leaderboard",
    "plot_local",
    "plot_partial",
    "plot_tower_scatter",
    "plot_tower_series",
    "read_tower",
    "samples",
    "tower_study",
    "train",
    "write_leaderboard",
    "write_tower",
]
