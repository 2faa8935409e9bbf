"""Host coding-agent sessions and reconfigure them while they run."""
