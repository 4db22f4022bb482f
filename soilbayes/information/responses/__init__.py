"""Response functions, and the three problems of Enting's (2008) Eq. 6."""
