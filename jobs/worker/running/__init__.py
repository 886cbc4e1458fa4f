"""What runs inside a handler process: the executors, and all that keeps attempts apart."""
