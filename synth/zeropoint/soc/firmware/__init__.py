"""Firmware that runs one model on its inputs through the C driver, and what it prints."""
