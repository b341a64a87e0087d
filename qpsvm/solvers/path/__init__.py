"""The parametric active-set method, which follows an optimum as the programme changes."""
