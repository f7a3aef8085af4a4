"""Load, seed, iterate and persist: written once, for the flow, the command line and the estimator alike."""
