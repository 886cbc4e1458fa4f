"""Plain definitions that every layer shares: settings, states, checks of values and job specs."""
