"""System checks that name what a project lacks."""
