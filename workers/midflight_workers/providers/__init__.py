"""The agent programs. Nothing outside this package and its traits knows one by name."""
