"""The MAC array, with a file for each way in which it makes the terms of its sums."""
