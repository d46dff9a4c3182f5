"""The command line: each command makes one call and prints the answer."""
