"""What happens in the sample sessions. No command in them is ever run."""
