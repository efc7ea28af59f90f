"""Configs, commands, records and registers as plain data."""
