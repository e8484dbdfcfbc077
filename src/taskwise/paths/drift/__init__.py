"""A model for every moment in time."""
