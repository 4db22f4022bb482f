"""Budgets, gap filling, scenarios and summaries of a fitted model, from its draws."""
