"""The host's operators as steps and calls for the C driver."""
