format: 1
task: Fix the total.
phase: research
decisions:
- decisions/01-plan-denied.md
plan:
- Multiply by the quantity
- Run the check
facts:
- total() ignores qty
open_questions: []
constraints: []
changed_artifacts: []
checks_to_run:
- grep -q 'price . qty' cart.py
next_action: Edit cart.py
stop_conditions:
- A session may take 60 minutes
updated_at: '2026-12-26T09:30:19.000Z'
source:
  session: session-2
  cwd: /home/dev/.local/share/codex-browser/jobs/91aa40f1/worktree
  branch: job-91aa40f1
