"""Daily tower fluxes from the weather, by the protocol of Dou and Yang (2018)."""
