"""Local and global sensitivities of a soil model to its parameters, before any fit."""
