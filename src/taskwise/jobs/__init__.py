"""The four jobs: a holdout, baselines and findings, as plain data."""
