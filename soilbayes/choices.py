"""The names and defaults that the command's help shows. They need no library, so it is quick."""

#: The keys of `soilbayes.models.CATALOGUE`.
# fmt: off
MODELS = (
    "biome", "pulse", "hybrid", "4C", "4C-SM", "5C-NOSM", "5C", "6C", "AWB", "Millennial",
    "MIMICS", "CORPSE", "MEND", "series", "parallel", "feedback", "ICBM", "RothC", "Century",
    "Yasso07", "Yasso15", "Yasso20", "Gaudinski", "DAMM", "Lloyd-Taylor", "Q10", "EXP",
)
# fmt: on
DEFAULT_MODEL = "biome"
DEFAULT_ERRORS = "WSEP-EFF"
#: The share of a record's period, at its end, on which a forecast is scored.
HOLDOUT = 1 / 3

#: What a ranking compares by default: beside the default, a regression and a microbial model.
RANKED_MODELS = (DEFAULT_MODEL, "Q10", "6C")
#: The defaults for an incubation, and the structures that its ranking compares.
JAR_MODEL, JAR_ERRORS = "parallel", "WLS-JAR"
RANKED_IN_JARS = ("parallel+pools=1", "parallel", "series", "feedback", "parallel+pools=3")
#: How many forecasts it makes with each.
ORIGINS = 6

#: The soil models that a leaderboard sets against the learners.
BOARD_MODELS = (DEFAULT_MODEL, "pulse", "6C", "hybrid")

#: The soil models of Elshall et al. (2019), which a study fits by default.
PAPER_MODELS = ("4C", "5C", "6C")
STUDY_SAMPLER = "dream"
#: The optimiser starts of a search whose first ones disagree.
USUAL_STARTS = 128

#: From so many chains up, they start in this many groups, each from one point.
MANY_CHAINS, SUPERCHAINS = 32, 8
DEVICES = ("auto", "cpu", "gpu", "cpu-batched")

#: What a budget can be summed over.
PERIODS = ("year", "water year", "season", "month", "day", "total")
