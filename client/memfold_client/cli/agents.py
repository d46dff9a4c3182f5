"""Commands that connect coding agents."""

from memfold_client.cli.base import Group

commands = Group()
