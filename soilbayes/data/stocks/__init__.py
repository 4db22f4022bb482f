"""Long-term plots: measured stocks, and the weather and management of each month."""
