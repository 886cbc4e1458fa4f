"""What runs. A supervisor talks to the database; its child runs handlers; a warden can end the child."""
