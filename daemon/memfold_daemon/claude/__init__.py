"""Makes Claude Code's memory follow the project."""
