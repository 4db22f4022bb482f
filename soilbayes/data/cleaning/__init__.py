"""Join the tables, choose the collars, and set aside what no soil gave."""
