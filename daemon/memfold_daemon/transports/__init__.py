"""Helps the tools that carry the sync area between machines. memfold itself moves no bytes."""
