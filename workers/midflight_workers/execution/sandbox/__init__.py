"""A site inside bubblewrap, whose only way out is its gateway. See docs/sandbox.md."""
