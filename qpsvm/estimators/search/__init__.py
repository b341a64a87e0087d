"""Grid search on warm starts.

grid            `WarmGridSearchCV`, which gathers the results as scikit-learn does
plan            groups the candidates: by their transformers, and then into paths along C
dispatch        sends folds and paths through joblib
folds           splits the data, and fits each group's transformers inside each fold
cells           one job: fits and scores one path on one fold
fitting         the fits of a path, each continued from the last
foresight       the decision values of a whole path, from one pass over the kernel
scoring         calls the scorers
heat_map        draws the results
"""
