"""What is masked and what stays readable. Every value is made up, and no key is written whole."""

import random
import string

import pytest

from codex_browser.masking.secrets import mask

KEY = "Zq7vB3nK9xW2mT5rY8uP4cL6hD1fG0sJeA2b"
HEX = "9f3a27c1be04d58a6c7e12f0ab94d3e5"
PASSWORDS = [
    KEY, "hunter22", "Xk9$mQ2vLp7zR4w", "Xk9mQ2vLp(7zR4w)", "correcthorsebatterystaple",
    "p@ss!w0rd#&*", "Tr0ub4dor&3", "swordfish", "Sommer-2024!", "pässwörter1", "83920174",
]  # fmt: skip
TOKENS = [
    KEY,
    HEX,
    f"{KEY}+/{KEY}==",
    "3f2b8c1e-7a4d-4e9b-a6c0-5d1e8f7b2a93",
    "ZqvBnKxWmTrYuPcLhDfG",
]

# In each, § stands for the secret.
PASSWORD_PLACES = [
    "DB_PASSWORD=§", "export DB_PASS='§'", "PGPASSWORD=§ psql", "MYSQL_PWD=§", "ADMIN_PW=§",
    "  - POSTGRES_PASSWORD=§", "password: §", "  password: §  # rotate", "password = §",
    'password     = "§"', "'password' => '§'", '{"password":"§","user":"a"}', "Password: `§`",
    r'{\"password\": \"§\"}', r"A=1\nDB_PASSWORD=§\nB=2", "**Password:** §", 'password := "§"',
    'password: str = "§"', 'dbPassword = "§";', "spring.datasource.password=§", "passphrase: §",
    'os.environ["DB_PASSWORD"] = "§"', 'os.getenv("DB_PASSWORD", "§")', "auth: { pass: '§' }",
    "define('DB_PASSWORD', '§');", "Server=db;User Id=sa;Password=§;Encrypt=true",
    "host=db password=§ dbname=shop", "<password>§</password>", '<add key="Password" value="§"/>',
    "- name: DB_PASSWORD\n  value: §", "tool --password §", "tool --db-password=§ -v",
    '["tool", "--password", "§"]', "keytool -storepass § -list", "mysql -u root -p'§' shop",
    "sshpass -p '§' ssh -p 22 host", "docker login -u me -p § example.com", "redis-cli -a § ping",
    "curl -u admin:§ https://example.com", "CREATE USER a IDENTIFIED BY '§';",
    "ALTER ROLE a WITH PASSWORD '§';", "postgres://app:§@db/shop", "db:5432:shop:app:§",
    "smtp://me@example.com:§@mail:587", "DB_PASSWORD_PROD=§", "PASSWORD2=§", 'the password is "§"',
]  # fmt: skip
TOKEN_PLACES = [
    "PRIVATE_KEY=§", "AZURE_OPENAI_KEY=§", "SECRET_KEY_BASE=§", "JWT_SECRET=§", "GITHUB_PAT=§",
    "AccountName=a;AccountKey=§;EndpointSuffix=b", "SharedAccessKey=§", "client_secret: §",
    "aws_secret_access_key = §", '"apiKey": "§",', "X-Api-Key: §", "Ocp-Apim-Subscription-Key: §",
    "Authorization: token §", "Authorization: Bearer §", '"Authorization": "Token §"',
    "authorization: §", "-H 'PRIVATE-TOKEN: §'", "tool --token §", "tool --api-key=§",
    "https://example.com/?access_token=§&page=2", "https://example.com/?sv=1&sig=§",
    "//example.com/:_authToken=§", '"auth": "§"', "client-key-data: §", "Cookie: a=1; sid=§",
    "aws configure set aws_secret_access_key §", "ENV API_TOKEN §", "my token is §",
    "machine example.com login me password §", "requirepass §", 'setApiKey("§")',
]  # fmt: skip
WHOLE = [
    *(f"{prefix}§" for prefix in (
        "sk-", "gho_", "glpat-", "GOCSPX-", "ya29.", "xoxp-", "rk_live_", "whsec_", "gsk_",
        "xai-", "r8_", "shpat_", "dop_v1_", "dckr_pat_", "hvs.", "lin_api_", "tskey-", "ATATT",
    )),
    r"line\nsk-§", "https://§@example.com/a.git",
    "https://discord.com/api/webhooks/1234567890123/§",
    "-----BEGIN PRIVATE KEY-----§-----END PRIVATE KEY-----", "Authorization: Basic §",
]  # fmt: skip
CASES = [
    *((place, value) for place in PASSWORD_PLACES for value in PASSWORDS),
    *((place, value) for place in TOKEN_PLACES for value in TOKENS),
    *((place, KEY) for place in WHOLE),
    ("SECRET_KEY = '§'", "django-insecure-k2$8f@x!q(9z)v&3m=7w^p0j#c5n_r+1t*e6y4u"),
    ('passphrase = "§"', "correct horse battery staple"), ('password = "§"', r"a\"b'c-d9"),
    ("${DB_PASSWORD:-§}", "hunter22"), ("the password is §.", "hunter22"),
    ("SESSION_SECRET=§", "keyboardcat"), ("DB_PASSWORD=§", "my_secret_password"),
    ("DB_PASSWORD_REPLICA=§", "hunter22"), ("password: §", "open_the_gate"),
    ("password: §", "My.Pass1!"), ("postgres://app:§@db", "secret"),
    ("bot123456789:§/getMe", f"AA{KEY}"), ("SG.§", f"{KEY}.{KEY}"), ("API_KEY=§", KEY * 300),
]  # fmt: skip

READABLE = [
    "password = get_password()", "password=password", "connect(user=user, password=pw)",
    "password = self.password", "password: str", "password: Optional[str] = None",
    "password: string;", "password: SecretStr", "password = request.form['password']",
    "password: req.body.password,", "password=db_password,", "const password = userInput;",
    'password = os.environ["DB_PASSWORD"]', 'PASSWORD = os.getenv("DB_PASSWORD")',
    "password = base64.b64decode(raw)", 'getpass("Password: ")', 'print("token: " + token + "!")',
    "if password == confirmation:", "password = None", 'password = ""', "DB_PASSWORD=\nDB_HOST=db1",
    "DB_PASSWORD=$DB_PASSWORD", "DB_PASSWORD=${DB_PASSWORD}", "TOKEN=$(cat token.txt)",
    "token: ${{ secrets.GITHUB_TOKEN }}", 'password: "{{ vault_password }}"', "password=%s",
    'f"password={password}"', "API_KEY=<your key>", "API_KEY=your-api-key-here",
    "password: ********",
    "OPENAI_API_KEY=sk-...", "password=[masked]", "password: [REDACTED]", "password: !vault |",
    "PASSWORD_FILE=/run/secrets/db1", "PWD=/home/dev/shop2", "OLDPWD=/tmp", "ssl_key: certs/a1.pem",
    "PASSWORD_MIN_LENGTH=12", "password_hash = bcrypt(password)", "token_type: bearer",
    "token_url = https://example.com/oauth2/token", "secretName: shop-tls-2024",
    "TOKEN_TTL=86400000",
    '"input_tokens": 123456789', "tokenizer = cl100k_base", 'eos_token = "<|endoftext|>"',
    'env_key = "OPENAI_API_KEY"', 'api_key_env = "OPENAI_API_KEY"', "key = value",
    "key=lambda s: s.id",
    "key: user-profile-2024-01-15", f"cache_key = {HEX}", f"PUBLIC_KEY={KEY}", "primary_key=True",
    "<li key={item.id}>", "keyboard: us-intl-2", "monkey=banana12345678", "bypass=cache1234",
    "--- PASS: TestCheckout2 (0.00s)", "PASS src/cart2.test.ts", "12 passed, 3 failed",
    "pass: 1200",
    "Password: must have 8 characters", '"password": "Password is required"', "Enter password:",
    "password authentication failed for user app", "The password is incorrect.", "id-token: write",
    "Use --password to set it", "--password PASSWORD", "--token string   the token",
    "docker login --password-stdin", "mysql -u root -p shop", "mkdir -p build2", "ssh -p 2222 host",
    "docker run -u 1000:1000 app", "curl -u $USER:$TOKEN example.com",
    'fields = ["password", "email"]', "Pass `issuer_name` to it", 'if token == "identifier":',
    '{"total_tokens":630300},"last_token_usage":{}', 'TOKEN_PATTERN = r"^[a-z0-9]+$"',
    "Authorization: Bearer $TOKEN", "Authorization: Bearer <token>", "Authorization: not required",
    "Bearer authentication-scheme", "credentials: 'include'", "author: Ada1815", "auth: required",
    "token: CancellationToken", "let token: Option<String> = None;", "Token::Identifier(name)",
    "password VARCHAR(255) NOT NULL", '<input type="password" name="password">', "use a token ex…",
    "tests/test_password.py::test_reset2 PASSED", "src/token.rs:120:5", "postgres://app:***@db",
    "session_id: 019b5a3c-7d21-7e40-9c55-2f6a8b1d4e07", f"sha256:{HEX}{HEX}", f"path={HEX}",
]  # fmt: skip


def test_secrets_are_masked_whole_and_nothing_else_is():
    wrong = [
        (text, mask(text))
        for place, value in CASES
        if mask(text := f"first\n{place.replace('§', value)}\nlast")
        != f"first\n{place.replace('§', '[masked]')}\nlast"
        # A cookie header goes as a whole.
        and mask(text) != "first\nCookie: [masked]\nlast"
    ]
    assert wrong == []


def test_look_alikes_stay_readable():
    assert [mask(text) for text in READABLE if mask(text) != text] == []


@pytest.mark.parametrize(
    "alphabet",
    [string.hexdigits[:16], string.ascii_letters + string.digits + "+/", string.ascii_letters],
)
def test_generated_keys_are_masked(alphabet):
    chance = random.Random(1)
    keys = ["".join(chance.choices(alphabet, k=32)) for _ in range(200)]
    texts = [place + key for key in keys for place in ("API_KEY=", "secret: ", "password = ")]
    assert [text for text in texts if not mask(text).endswith("[masked]")] == []


@pytest.mark.parametrize(
    "piece",
    ["password=$", "key=", 'token="', "pass", "a…", "://a:", "-----BEGIN PRIVATE KEY-----", "eyJ-"],
)
def test_a_secret_is_found_after_a_long_run_of_near_misses(piece):
    """A pattern that backtracked without a limit would not finish."""
    assert mask(f"{piece * 10_000}\n.\nDB_PASS=hunter22").endswith("\nDB_PASS=[masked]")
