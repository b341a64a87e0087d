"""Programmes written in CVXPY."""
