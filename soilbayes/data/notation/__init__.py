"""How people and loggers write numbers, times, units and headings."""
