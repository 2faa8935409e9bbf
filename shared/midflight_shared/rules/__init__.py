"""Config rules and state tables. Nothing here does I/O."""
