"""Brings what other tools have stored into a store. A source is only ever read."""
