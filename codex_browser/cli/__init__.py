"""The command line. It parses, asks and prints, and `service` does the rest."""
