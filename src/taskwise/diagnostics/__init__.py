"""Task influence, outlier cutoffs, pruning and component tests."""
