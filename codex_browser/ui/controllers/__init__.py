"""What the main screen's keys do. Each controller has the actions of one subject."""
