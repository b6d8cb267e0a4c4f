"""A job's spec and report, and the rules that the bot and the worker share."""
