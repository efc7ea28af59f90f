"""What needs LiteX to be imported: the core as a peripheral, and the SoCs around it."""
