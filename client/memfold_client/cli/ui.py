"""The command that serves the review page."""

from memfold_client.cli.base import Group

commands = Group()
