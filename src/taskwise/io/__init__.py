"""Files to data frames and back. Nothing here knows a model."""
