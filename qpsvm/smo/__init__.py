"""The native solver: an outer loop over working sets, and vectorised SMO inside each."""
