"""From text to styled lines of a given width."""
