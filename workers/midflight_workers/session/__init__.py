"""One session on its worker: the actor, and the parts that it drives."""
