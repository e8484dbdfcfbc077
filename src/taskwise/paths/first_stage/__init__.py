"""The first stage of a path: ridge models and boosted trees, blended out of fold."""
