"""The core in a LiteX SoC: gateware, firmware, boards, and a driver that works over a bridge."""
