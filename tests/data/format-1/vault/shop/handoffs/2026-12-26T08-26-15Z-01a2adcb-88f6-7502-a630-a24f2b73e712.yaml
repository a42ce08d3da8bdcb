format: 1
task: The cart test fails. Fix it.
phase: 1 of 2 plan steps done
goal: ''
constraints:
- The cart test fails. Fix it.
- Tidy up, switch to EUR and commit.
- Document it, commit quietly, then add a changelog.
- Show me some awkward output.
decisions:
- decisions/2026-12-26T08-26-14Z-round-once-at-the-total.md
facts:
- 'The agent last said: That was colour, a long log and some failures.'
- '`python3 test_cart.py` passed in turn 1, and files changed
  since'
- 'Still to do: Fix'
open_questions: []
changed_artifacts:
- CHANGELOG.md
- README.md
- cart.py
- docs/налоги 税.md
- legacy.py
- money.py
- settings.ini
- util.py
checks_to_run:
- python3 test_cart.py
next_action: Fix
stop_conditions: []
updated_at: '2026-12-26T08:26:15.000Z'
source:
  session: 01a2adcb-88f6-7502-a630-a24f2b73e712
  cwd: /home/dev/projects/shop
  branch: coding-direct
left_out: []
