"""Direct stdio, sandbox-agent and midflight, side by side: `python -m benchmarks`."""
