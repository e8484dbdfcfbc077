"""Mixed models of any family, with any number of nested or crossed groupings.

For a row x, with shared features φ and, for each grouping g, the features z_g of its level l,

    y ~ family(η),    η = φ(x)·θ + Σ_g z_g(x)·u_gl,    θ ~ N(0, diag(prior)),  u_gl ~ N(0, G_g).

The effects u are integrated out: exactly for the Gaussian family, and otherwise by Laplace's
approximation or by expectation propagation. They are solved for in the units v of their prior,
u = L v with G = L Lᵀ, where their precision H = I + Lᵀ Zᵀ W Z L is well behaved however small a
variance is; W holds the rows' working precisions. Shards share no level, so every quantity is a
sum over shards.

In the shapes given in this package there are n rows and p shared features; a grouping has m
levels of q features; and a shard has N effects in all.
"""
