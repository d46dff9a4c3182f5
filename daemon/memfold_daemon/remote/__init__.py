"""Calls from other machines: the credentials that allow them, and what they may do."""
