"""What every continuum of tasks shares: its basis, tuning, path and effects."""
