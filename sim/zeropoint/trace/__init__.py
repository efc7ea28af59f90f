"""Reading traces, and comparing their beats with golden."""
