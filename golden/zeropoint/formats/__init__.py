"""Model files: each format's reader and writer."""
