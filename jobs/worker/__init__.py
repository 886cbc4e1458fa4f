"""The worker. A supervisor talks to the database, and its watchdog forks the processes that run handlers."""
