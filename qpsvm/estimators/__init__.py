"""The scikit-learn layer.

A fit has four stages, each of which can be called alone:

    tasks = estimator.tasks(gram, y, sample_weight)     # declare the two-class or single problems
    machines = solve_all(tasks, estimator.run(), starts)
    model = assemble(tasks, machines)                   # plain arrays: a `Model`
    estimator.adopt(model)                              # set the fitted attributes
"""
