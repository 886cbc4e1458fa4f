"""What a project's own code uses: `@job`, `recurring`, `current()`, and the registry that they fill."""
