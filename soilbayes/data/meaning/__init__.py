"""Which series each reading belongs to, and what each column measures."""
