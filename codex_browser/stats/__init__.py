"""What was done and what it cost, added up over sessions."""
