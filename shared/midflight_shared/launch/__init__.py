"""Running a whole cluster on one machine: `midflight up`, `demo` and `flower`."""
