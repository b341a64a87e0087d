"""Grid search on warm starts, built on `estimators.path` and on scikit-learn's public names.

grid        `WarmGridSearchCV`: checks its arguments, runs the jobs, and refits
plan        groups the candidates into paths along C, and the paths by the data that they see
folds       splits the data, and fits a pipeline's transformers inside each fold
jobs        fits and scores each path on each fold, through the scheduler
scoring     calls the scorers
columns     the kernel values that score a whole path, from one pass
results     `cv_results_`
heat_map    draws the results
"""
