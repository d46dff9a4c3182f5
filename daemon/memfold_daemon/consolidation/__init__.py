"""Reconciles duplicate, superseded and contradictory facts: first a complete plan, then one change a cluster.

`members` reads the facts, `planning` turns `judging`'s links and rulings into clusters, and `asking` gets verdicts
from the engine instead. `applying` writes a plan, with no model. `runs` is what the server calls.
"""
