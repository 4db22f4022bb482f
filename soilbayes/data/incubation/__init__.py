"""Laboratory incubations: jars of soil, and the CO2 that they gave off."""
