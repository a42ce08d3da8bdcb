"""Writing a chat as each of the other agents would store it."""
