"""From standard tables to one clean record. `steps.clean` runs the parts in order."""
