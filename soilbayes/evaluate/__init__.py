"""Judging draws and predictions, as functions of plain arrays."""
