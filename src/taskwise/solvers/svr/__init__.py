"""The multi-task support vector regression: its kernel, its dual and its tuning."""
