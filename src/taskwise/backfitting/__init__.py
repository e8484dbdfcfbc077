"""Miller and Zhang's procedures as published: the multi-task SVR, backfitting and blends."""
