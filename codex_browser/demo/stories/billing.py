"""A long migration that fills the context window again and again, and a short upgrade."""

from datetime import timedelta

from msgspec import Struct

from codex_browser.demo.codex_session import Session
from codex_browser.demo.sample_project import Edit, NewFile, Project
from codex_browser.demo.sample_root import SampleRoot


class Conversion(Struct, frozen=True):
    """One module's move to Decimal, and the question that the person asks about it."""

    module: str
    signature: str
    before: str
    after: str
    prompt: str
    report: str
    question: str
    reply: str

    @property
    def path(self) -> str:
        return f"billing/{self.module}.py"


CONVERSIONS = (
    Conversion(
        "lines",
        "line_total(price, quantity)",
        "round(price * quantity, 2)",
        "to_cents(price * quantity)",
        "Start with the invoice lines.",
        "`line_total` rounds once, half up. 3 × 0.835 is 2.51 now, as on the paper invoice.",
        "Do unit prices keep their third decimal?",
        "Yes. Only the line total is rounded, so metered prices such as 0.004 survive.",
    ),
    Conversion(
        "tax",
        "vat(net, percent)",
        "round(net * percent / 100.0, 2)",
        "to_cents(net * percent / 100)",
        "Tax next.",
        "`vat` is converted. 21% of 12.50 is 2.63; the float version gave 2.62.",
        "Is VAT rounded per line or per invoice?",
        "Per line, as before. Rounding per invoice can differ by a cent, so I left that alone.",
    ),
    Conversion(
        "discounts",
        "discounted(amount, percent)",
        "round(amount * (1 - percent / 100.0), 2)",
        "amount - to_cents(amount * percent / 100)",
        "Now discounts. The discount and the rest must add up to the original.",
        "I round the discount and subtract it, so the two parts always add up.",
        "What happens with a 100% coupon?",
        "The total is exactly `0.00`, so no payment is attempted.",
    ),
    Conversion(
        "proration",
        "prorate(price, days_used, days)",
        "round(price / days * days_used, 2)",
        "to_cents(price * days_used / days)",
        "Do proration.",
        "`prorate` multiplies before it divides, so a full month comes to exactly the price.",
        "And in February of a leap year?",
        "`days` is the length of the billing period, so it is 29 there. Nothing assumes 30.",
    ),
    Conversion(
        "refunds",
        "refundable(paid, refunds)",
        "max(0.0, paid - sum(refunds))",
        "to_cents(max(0, paid - sum(refunds)))",
        "Refunds. Support says some invoices never reach 'fully refunded'.",
        "That was float residue: 0.80 − (0.70 + 0.10) left 1.1e-16 to refund. It is zero now.",
        "Will the stuck invoices fix themselves?",
        "No, their status is stored. They need a one-off backfill, which is on the plan.",
    ),
    Conversion(
        "currency",
        "convert(amount, rate)",
        "round(amount * float(rate), 2)",
        "to_cents(amount * rate)",
        "Carry on with currency conversion.",
        "`convert` keeps all six decimals of the rate and rounds only the result.",
        "Yen has no cents. Is that a problem?",
        "It would be, as `to_cents` assumes two decimals. You bill only in EUR, GBP and USD today.",
    ),
    Conversion(
        "instalments",
        "split(total, count)",
        "[round(total / count, 2)] * count",
        "[\n        to_cents(total * (n + 1) / count) - to_cents(total * n / count)\n"
        "        for n in range(count)\n    ]",
        "Instalments: 100.00 in three parts has to add up to 100.00.",
        "It splits into 33.33, 33.34 and 33.33. Before, a cent went missing.",
        "Why is the extra cent in the middle?",
        "I round the running total, so what was paid is never over half a cent from its share.",
    ),
    Conversion(
        "late_fees",
        "late_fee(owed, yearly_percent, days)",
        "round(owed * yearly_percent / 36500.0 * days, 2)",
        "to_cents(owed * yearly_percent * days / 36500)",
        "Late fees, please.",
        "`late_fee` is converted. It is still simple interest over a 365-day year.",
        "Can a fee round down to nothing?",
        "Yes: one day late on 10.00 at 8% is 0.002, which rounds to 0.00.",
    ),
    Conversion(
        "credits",
        "amount_due(total, credit)",
        "max(0.0, round(total - credit, 2))",
        "to_cents(max(0, total - credit))",
        "Account credit next.",
        "`amount_due` returns a `Decimal` even when the credit covers the whole invoice.",
        "Is credit applied before or after tax?",
        "After. It counts as a payment, so the VAT on the invoice does not change.",
    ),
    Conversion(
        "payouts",
        "payout(gross, fee_percent)",
        "round(gross - gross * fee_percent / 100.0, 2)",
        "gross - to_cents(gross * fee_percent / 100)",
        "Now partner payouts.",
        "The fee is rounded first, so fee plus payout equals the gross amount.",
        "Who gets the half cent?",
        "We do, because the fee rounds up. Check that against the partner agreement.",
    ),
    Conversion(
        "metering",
        "overage(used, included, price)",
        "round(max(0, used - included) * price, 2)",
        "to_cents(max(0, used - included) * price)",
        "Metered usage.",
        "`overage` is converted. Usage stays an integer and only the price is a `Decimal`.",
        "This one runs for every account each night. Is Decimal too slow?",
        "It is called once per account, not per event, so the database query will dominate.",
    ),
    Conversion(
        "reports",
        "monthly_revenue(yearly_totals)",
        "round(sum(total / 12.0 for total in yearly_totals), 2)",
        "to_cents(sum(yearly_totals) / 12) if yearly_totals else to_cents(0)",
        "Last one: the revenue report.",
        "`monthly_revenue` sums first and divides once, so row order no longer affects it.",
        "Will last quarter's figures move?",
        "By a cent at most. Issued invoices are stored, and none of them is recalculated.",
    ),
)

PLAN = (
    "Add one rounding helper",
    "Convert the twelve modules",
    "Backfill invoices stuck as partly refunded",
    "Change the amount columns to NUMERIC(12, 2)",
)

MONEY = '''\
"""The only place where money is rounded."""

from decimal import ROUND_HALF_UP, Decimal

CENT = Decimal("0.01")


def to_cents(amount):
    if isinstance(amount, float):
        raise TypeError("money must not pass through a float")
    return Decimal(amount).quantize(CENT, ROUND_HALF_UP)
'''

MONEY_TESTS = """\
from decimal import Decimal

import pytest

from billing.money import to_cents


def test_halves_round_up():
    assert to_cents(Decimal("2.625")) == Decimal("2.63")


def test_floats_are_refused():
    with pytest.raises(TypeError):
        to_cents(2.625)
"""

NEARLY_FULL = 196_000


def write_sessions(sample: SampleRoot) -> Session:
    files = {c.path: f"def {c.signature}:\n    return {c.before}\n" for c in CONVERSIONS}
    files["requirements.txt"] = "psycopg2-binary==2.9.9\npytest==8.3.3\n"
    files["billing/db.py"] = "import psycopg2\n\n\ndef connect(url):\n"
    files["billing/db.py"] += "    return psycopg2.connect(url)\n"
    billing = sample.project("billing", files, days_old=200)
    migration = _move_to_decimal(sample, billing)
    _upgrade_psycopg(sample, billing)
    return migration


def _move_to_decimal(sample: SampleRoot, billing: Project) -> Session:
    session = sample.session(billing, timedelta(days=6, hours=7))
    session.rename("Move money from float to Decimal")
    session.set_goal("No float touches money anywhere in billing")
    session.ask(
        "Invoices are sometimes a cent off. Move all money to Decimal, one module at a time. "
        "Never recalculate an invoice that has already been issued."
    )
    session.run("ls billing", "".join(sorted(f"{f.name}\n" for f in billing.path.glob("*/*.py"))))
    session.plan(PLAN, done=0)
    session.answer(
        "Twelve modules do float arithmetic, and `round()` sends halves to the even digit, "
        "so 2.625 becomes 2.62. I'll add one rounding helper and then convert each module.",
        tokens=31_000,
    )
    session.ask("Accounting rounds half up. Go ahead with the helper.")
    session.patch(NewFile("billing/money.py", MONEY), NewFile("tests/test_money.py", MONEY_TESTS))
    session.tests_pass("", 2, 0.06)
    session.plan(PLAN, done=1)
    session.answer("`to_cents` rounds half up, and refuses floats so that none can slip back in.")
    session.ask("Commit that.")
    session.commit("Add a rounding helper for money")
    session.answer("Committed.", tokens=58_000)

    for done, conversion in enumerate(CONVERSIONS):
        _convert(session, conversion, done)
        if done % 2:
            pair = f"{CONVERSIONS[done - 1].module} and {conversion.module}".replace("_", " ")
            session.ask(f"Commit {pair}.")
            session.commit(f"Use Decimal in {pair}")
            session.answer(f"Committed. That is {done + 1} of {len(CONVERSIONS)} modules.")

    session.ask("Is there any float left?")
    session.run(r"rg -n 'round\(|float\(' billing", exit_code=1)
    session.plan(PLAN, done=2)
    session.answer("None in the code. The database columns are still `DOUBLE PRECISION`.")
    session.ask("Let's stop here. What is left for tomorrow?")
    session.answer(
        "1. **Backfill** the invoices stuck as partly refunded.\n"
        "2. **Migrate** the amount columns to `NUMERIC(12, 2)`.\n\n"
        "Don't deploy before the second: the driver returns floats for those columns, and "
        "`to_cents` refuses them.",
        tokens=231_500,
    )
    return session


def _convert(session: Session, conversion: Conversion, done: int) -> None:
    session.ask(conversion.prompt, minutes_later=6)
    if session.usage.context > NEARLY_FULL:
        finished = ", ".join(earlier.module for earlier in CONVERSIONS[:done])
        session.compact(
            "Moving money in billing from float to Decimal, one module at a time.\n\n"
            f"- Converted: {finished}.\n- Next: {conversion.module}.\n"
            "- Round only with `billing.money.to_cents` (half up).\n"
            "- Never recalculate an issued invoice."
        )
    session.read(conversion.path)
    session.patch(
        Edit(conversion.path, "def ", "from billing.money import to_cents\n\n\ndef "),
        Edit(conversion.path, conversion.before, conversion.after),
    )
    session.tests_pass("", 2, 0.06)
    session.answer(conversion.report, tokens=session.usage.context + 39_000 + done % 3 * 2_100)
    session.ask(conversion.question, minutes_later=3)
    session.answer(conversion.reply, tokens=session.usage.context + 11_000)


def _upgrade_psycopg(sample: SampleRoot, billing: Project) -> None:
    session = sample.session(billing, timedelta(days=3, hours=2))
    session.rename("Upgrade psycopg")
    session.ask("Upgrade to psycopg 3. Check the tracker for why we gave up last time.")
    session.call_mcp(
        "tracker",
        "search_tickets",
        {"query": "psycopg 3"},
        "Upgrade rolled back: 'prepared statement already exists' behind the PgBouncer pool.",
    )
    session.search_web("psycopg 3 prepared statements PgBouncer transaction pooling")
    session.patch(
        Edit("requirements.txt", "psycopg2-binary==2.9.9", "psycopg[binary]==3.2.3"),
        Edit("billing/db.py", "import psycopg2", "import psycopg"),
        Edit(
            "billing/db.py",
            "    return psycopg2.connect(url)",
            "    # Our PgBouncer shares server connections, which breaks prepared statements.\n"
            "    return psycopg.connect(url, prepare_threshold=None)",
        ),
    )
    session.tests_pass("", 2, 0.07)
    session.answer(
        "Upgraded. Last time it failed because psycopg 3 prepares repeated queries by itself, "
        "which your PgBouncer pool can't follow. `prepare_threshold=None` turns that off.",
        tokens=46_000,
    )
    session.ask("Try it against the staging database.")
    session.interrupt("psql service=staging -c 'SELECT version()'", 48.2)
    session.ask("Sorry, the VPN was down. Just commit it.")
    session.fail("stream disconnected before completion: error sending request")
    session.ask("Commit it.")
    session.commit("Upgrade to psycopg 3")
    session.answer("Committed. It has not run against a real database yet.", tokens=52_700)
