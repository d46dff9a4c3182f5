"""The parts of the benchmark. Each is a function that takes a `Bench`, and yields rows as it measures them."""
