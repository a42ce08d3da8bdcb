"""What a session did to a repository: the timeline, checkpoints and rewinding."""
