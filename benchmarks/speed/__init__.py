"""Times every teacher, wrapper, environment, policy kind and command. Run `python -m benchmarks.speed`."""
