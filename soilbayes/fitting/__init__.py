"""From a problem to its fit: the options, the search, the chains and their driver."""
