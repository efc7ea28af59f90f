"""The golden model: each runtime's arithmetic in NumPy. It knows no hardware."""
