"""The search for a plan: tiles, loop orders, walks, cascades, and what stays on chip."""
