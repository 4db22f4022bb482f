"""Pure optimisers of a log density, and what describes its modes. Nothing here knows of soil."""
