"""Redis: queues and pub/sub. Everything on it is a hint, and may be lost."""
