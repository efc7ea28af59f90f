"""The freestanding C driver, and programs as C source for it."""
