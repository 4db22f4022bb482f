"""A finished fit, its file, and its form for ArviZ."""
