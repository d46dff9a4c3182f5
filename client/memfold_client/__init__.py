"""Thin clients of the memfold daemon. Programs start with `memfold_client.client.Client`."""
