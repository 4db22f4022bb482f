"""The columns that every record has."""

DRIVERS = ("temperature", "moisture")
#: The range that a driver can have, in °C and m3 m-3.
POSSIBLE = {"temperature": (-60.0, 75.0), "moisture": (0.0, 1.0)}
#: The columns beside a site's drivers that mark steps, and that no rate law reads.
MARKS = ("filled", "unseen", "restart")
