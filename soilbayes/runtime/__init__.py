"""Where work runs, and how it is compiled and remembered. Nothing here knows of statistics."""
