"""What answers at a sandbox's only way out: a proxy, and routes that add credentials."""
