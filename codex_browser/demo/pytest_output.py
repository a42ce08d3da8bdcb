"""What `pytest -q --color=yes` prints."""

RED, GREEN, BOLD, RESET = "\x1b[31m", "\x1b[32m", "\x1b[1m", "\x1b[0m"


def passing(count: int, seconds: float) -> str:
    dots = f"{GREEN}{'.' * count:<66}[100%]{RESET}"
    return f"{dots}\n{GREEN}{BOLD}{count} passed{RESET}{GREEN} in {seconds:.2f}s{RESET}\n"


def failing(test: str, traceback: str, passed: int, seconds: float) -> str:
    """One failure. `test` is a node id such as `tests/test_x.py::test_y`."""
    title = f" {test.partition('::')[2]} "
    rows = [
        f"{GREEN}{'.' * passed}{RED}{'F':<{66 - passed}}[100%]{RESET}",
        f"{' FAILURES ':=^72}",
        f"{RED}{BOLD}{title:_^72}{RESET}",
        *(f"{RED}{BOLD}{row}{RESET}" if row[:2] == "E " else row for row in traceback.split("\n")),
        f"{RED}FAILED{RESET} {test}",
        f"{RED}{BOLD}1 failed{RESET}, {GREEN}{passed} passed{RESET}{RED} in {seconds:.2f}s{RESET}",
    ]
    return "\n".join(rows) + "\n"
