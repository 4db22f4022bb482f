"""Pure samplers of a log density: `init` and `step`. Nothing here knows of soil."""
