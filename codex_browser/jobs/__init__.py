"""Long work as a series of fresh sessions. Start at `control.py` and `machine.py`."""
