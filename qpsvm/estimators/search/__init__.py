"""Grid search on warm starts.

plan        groups the candidates: by their transformers, and then into paths along C
folds       splits the data, and fits each group's transformers inside each fold
fitting     fits a path on one fold, on a kernel matrix that is `held` if that pays
continuation    gets from each C to the next, at large C through `follower` and `pivots`
foresight   gives the decision values of a whole path from one pass over the kernel
scoring     calls the scorers
cells       fits and scores one path on one fold: a job
dispatch    sends folds and paths through joblib
grid        `WarmGridSearchCV`, which gathers the results as scikit-learn does
heat_map    draws them
"""
