"""Bytes to lines to records to turns: the only package that knows the JSON of a rollout."""
