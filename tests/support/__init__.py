"""What the tests share: recorded homes, a real Codex, a real terminal and builders."""
