"""The user's files: reading and writing them safely, and checking their settings."""
