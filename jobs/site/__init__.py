"""The ready-made site: settings from the environment, `serve` and the demo."""
