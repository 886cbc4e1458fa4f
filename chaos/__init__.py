"""A seeded soak of real workers under random faults, and an endurance check. See docs/guarantees.md."""
