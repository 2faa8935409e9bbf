"""`midflight acp`: a cluster as one agent of the Agent Client Protocol, for editors."""
