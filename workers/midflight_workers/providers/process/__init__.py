"""What every provider is built on: JSON lines over a child process's stdio."""
