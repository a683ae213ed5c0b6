"""Several runs side by side: the ranking, seeds, scaling and the regression gate."""
