"""Fitting and refitting any scikit-learn estimator, however it is wrapped."""
