"""The figures, by what they show."""
