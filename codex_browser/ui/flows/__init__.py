"""What a key does when it takes questions, time or Codex. Each is given its target."""
