"""Links and judges pairs of facts. Knows no store, log or settings."""
