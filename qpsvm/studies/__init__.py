"""Experiments that solve a problem many times: comparisons, scaling, paths and leave-one-out."""
