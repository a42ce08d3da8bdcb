"""What every other package may use: errors, files, settings, text and the system."""
