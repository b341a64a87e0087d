"""The scikit-learn layer.

A fit has five stages, each of which can be called alone:

    X, weights, gram = estimator.bind(X, sample_weight)
    tasks = estimator.tasks(gram, y, weights)           # declare the two-class or single problems
    machines = solve_all(tasks, run := estimator.run(), starts)
    model = estimator.finish(tasks, machines, weights, run)  # plain arrays: a `Model`
    estimator.adopt(model)                              # set the fitted attributes
"""
