"""A Gaussian linear model with shared coefficients θ and random effects u_i for each task.

For a row x of task i, with shared features φ and task features z,

    y = φ(x)·θ + z(x)·u_i + ε,    θ ~ N(0, diag(v)),  u_i ~ N(0, G),  ε ~ N(0, σ_i²).

Given θ the tasks are independent, so every quantity is a sum over tasks plus one small system in
θ. Shards of tasks are spread over threads or machines, and each works through batches of tasks.
In the shapes given in this package, a batch has b tasks of n rows, and there are p shared
features, q task features and m tasks.
"""
