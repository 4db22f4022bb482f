"""The columns that every record has."""

DRIVERS = ("temperature", "moisture")
#: The columns beside a site's drivers that mark steps, and that no rate law reads.
MARKS = ("filled", "unseen", "restart")
