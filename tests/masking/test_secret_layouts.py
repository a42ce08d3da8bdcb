"""Secrets that are split over lines, or that have a margin before each line. All are made up."""

import json

import pytest

from codex_browser.masking.secrets import mask

KEY = "Zq7vB3nK9xW2mT5rY8uP4cL6hD1fG0sJeA2b"
BODY = [
    f"MIIE{number}vQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJ+Ut9/s8cKB" for number in "123"
]

# In each, § stands for the secret or a piece of it.
LAYOUTS = [
    "curl https://example.com/v1 \\\n  -u admin:§ \\\n  -d x=1",
    'curl "https://example.com/v1?a=1&b=2" -u admin:§',
    "curl -H 'Accept: a; q=1' \\\n  --user \\\n  admin:§", "curl -su admin:§ example.com",
    "curl https://example.com/v1 -u §:", "mysql -h db \\\n  -u root \\\n  -p§ shop",
    "docker login \\\n  -u me \\\n  -p \\\n  §", "tool \\\n  --token \\\n  §",
    'API_KEY = (\n    "§"\n)', 'API_KEY: str = (\n    "§"\n    "§"\n)', 'API_KEY = ("§")',
    'API_KEY = \\\n    "§"', 'const apiSecret =\n  "§";', 'const token: string =\n  "§" +\n  "§";',
    'String password =\n    "§"\n        + "§";', '{\n  apiKey:\n    "§",\n}',
    'const key = process.env.API_KEY ||\n  "§";', 'os.getenv(\n    "DB_PASSWORD",\n    "§",\n)',
    'run([\n    "--password",\n    "§",\n])', 'setApiKey(\n  "§"\n)', 'SECRET = """\n§\n"""',
    "api_key: >-\n  §", "api_key: |\n  §\n  §\nother: 1", "api_key:\n  §",
    '{"name": "DB_PASSWORD", "value": "§"}', '{\n  "name": "DB_PASSWORD",\n  "value": "§"\n}',
    "- name: DB_PASSWORD\n  value: §", "- name: DB_PASSWORD\n  value: >-\n    §",
    '{\n  name  = "DB_PASSWORD"\n  value = "§"\n}', "ParameterKey=DbPassword,ParameterValue=§",
    'variable "db_password" {\n  default = "§"\n}',
    'variable "db_password" {\n  type        = string\n  description = "Of it"\n  default = "§"\n}',
    "<password>\n  §\n</password>", "<key>ApiKey</key>\n<string>§</string>",
    '<add key="Password"\n     value="§"/>', "CREATE USER a\n  IDENTIFIED BY\n  '§';",
    "ALTER ROLE a WITH PASSWORD\n  '§';", 'Authorization:\n  "Basic §"', 'h = "Bearer " +\n  "§"',
    'x = (\n  "ghp_§"\n  "§"\n)', "postgres://app:aB3/§@db.example.com/app",
]  # fmt: skip
READABLE = [
    "password:\n  type: string", "Password:\nWelcome back", "password =\n  getPassword();",
    'fields = [\n  "password",\n  "email",\n]', 'NAMES = [\n  "DB_PASSWORD",\n  "hostname",\n]',
    '"password":\n  "required": true', "secrets:\n  - db_password", "api_key: >-\n  ${API_KEY}",
    "password: |\n  The password of the database.", "def token(\n    self,\n):",
    'variable "db_password" {\n  type = string\n}\nvariable "region" {\n  default = "eu-west-1"\n}',
    "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef: db1", "curl example.com\nsort -u a:b1234",
    "curl example.com && docker run -u 1000:1000 app", "http://localhost:3000/@vite/client",
    "https://example.com:8443/a/b@2x.png", "DB_PASSWORD=\nDB_HOST=db1.example.com",
    "if token:\n    return_early", "src/token\n019b5a3c-7d21-7e40-9c55-2f6a8b1d4e07 and more",
    'def check(password):\n    """Tell whether it is long."""', "if not password:\n    continue",
]  # fmt: skip
MARGINS = ["", "+", "-", "> ", "# ", "{:>6}\t", "{:>6}→", "{}: ", "deploy/a.yml-{}-", "{} +  "]


def with_margin(text, margin):
    return "\n".join(margin.format(n) + line for n, line in enumerate(text.split("\n"), 98))


@pytest.mark.parametrize("margin", MARGINS)
def test_a_value_is_masked_however_it_is_laid_out(margin):
    texts = [with_margin(layout.replace("§", KEY), margin) for layout in LAYOUTS]
    assert [text for text in texts if KEY[4:] in mask(text)] == []


def test_only_the_value_is_masked():
    layouts = [layout for layout in LAYOUTS if "://app" not in layout]
    masked = [mask(layout.replace("§", KEY)) for layout in layouts]
    assert masked == [layout.replace("§", "[masked]") for layout in layouts]


@pytest.mark.parametrize(
    "layout", ['API_KEY = (\n    "§"\n)', "api_key: >-\n  §\n", '"name": "TOKEN",\n"value": "§"']
)
def test_a_wrapped_value_is_masked_inside_json_and_with_windows_line_ends(layout):
    text = layout.replace("§", KEY)
    assert KEY not in mask(json.dumps(text)) + mask(text.replace("\n", "\r\n"))


def test_what_only_follows_a_telling_name_stays_readable():
    assert [mask(text) for text in READABLE if mask(text) != text] == []


@pytest.mark.parametrize("margin", [*MARGINS, '  "', "2026-03-02 09:00:01 INFO "])
@pytest.mark.parametrize("shown", [slice(None), slice(None, -2), slice(4, None)])
def test_a_private_key_is_masked_whole_or_in_part_behind_any_margin(margin, shown):
    header = ["-----BEGIN RSA PRIVATE KEY-----", "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES,01", ""]
    lines = [*header, *BODY, "c2hvcnQ=", "-----END RSA PRIVATE KEY-----"][shown]
    masked = mask(with_margin("\n".join(["a b", *lines, "the end"]), margin))
    assert "BgkqhkiG" not in masked
    assert "c2hvcnQ" not in masked
    assert "a b" in masked
    assert masked.endswith("the end")


@pytest.mark.parametrize(
    "piece",
    [
        "token =\n", "curl \\\n", "curl &'", 'key" {\n type = a\n', f'"ghp_{KEY}" +\n', "://a:b/",
        "secret: |\n", "-----END PRIVATE KEY-----\n", "-----BEGIN PRIVATE KEY-----\n-", 'pw=\n"',
    ],
)  # fmt: skip
def test_a_long_run_of_near_misses_ends(piece):
    """A pattern that read the rest again at each would not finish."""
    assert mask(f"{piece * 5_000}\n.\nDB_PASS=hunter22").endswith("\nDB_PASS=[masked]")
