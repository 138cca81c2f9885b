"""StableHLO in, a program out. `pipeline` names the steps."""
