format: 1
task: The cart test fails. Fix it.
goal: The cart test fails. Fix it.
phase: implementation, with 3 files changed
next_action: Run the check again, since `python3 test_cart.py` passed in turn 1, and files changed since.
facts:
- '`python3 test_cart.py` passed in turn 1, and files changed since'
- 'Fixed: `total` now multiplies by the quantity. (turn 1)'
- “Document the tax, drop the old module and commit.” (turn 2)
- “Switch to euros from the shell.” → Now in euros. (turn 3)
- “Rewrite the readme.” → Rewritten. (turn 4)
checks_to_run:
- python3 test_cart.py
stop_conditions:
- Stop once the goal is met.
changed_artifacts:
- README.md
- cart.py
- docs/налоги 税.md
updated_at: '2026-12-31T05:18:19.000Z'
source:
  session: 21742022-7754-4269-a800-1d8888dc2d88
  agent: claude-code
  cwd: /home/dev/projects/shop
  branch: coding
more: '`codex-browser show 21742022-7754-4269-a800-1d8888dc2d88 --turns A-B` prints any of turns 1-4 in full, and so does the MCP tool read_session.'
