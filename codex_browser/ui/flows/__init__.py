"""What a key does when it takes more than a line. `handlers.py` binds them."""
