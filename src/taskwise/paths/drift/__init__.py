"""A model for every moment in time (Takeuchi et al., Eq. 6 and 7), which can take in later rows.

``fitting`` turns the user's rows into a `Stream`: their ``history`` and its ``lags``. A `Tracker`
then follows the stream: ``fixed`` with one window, or ``adaptive`` with a blend of several. Both
give a `DriftModel`, which ``estimators`` holds, and ``backtest`` and ``effects`` read.
"""
