import pytest

from minimal_agent._values.credentials import scrub_credentials


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("cannot reach postgresql://app:%s@db/shop", "pw"),
        ("cannot reach postgresql+asyncpg://app@corp:%s@db:5432/shop", "p@ss/w#rd"),
        ("redis://:%s@[::1]:6379 refused", "12345"),
        ("fatal: https://%s@example.com/a.git", "0123456789abcdef0123456789"),
        ("app:%s@tcp(db:3306)/shop", "pw"),
        ("host=db password=%s dbname=shop", "pw"),
        ("host=db password='%s' dbname=shop", "two words"),
        ("Server=db;Pwd=%s;Database=shop", "{a;b c}"),
        ("AccountName=a;AccountKey=%s;EndpointSuffix=b", "abc/def+g=="),
        ("401 for url 'https://example.com/v1?key=%s&q=bolts'", "abc"),
        ("403 for https://example.com/a?X-Amz-Signature=%s&part=1", "abc"),
        ("Settings(user='app', db_password='%s', port=1)", 'p"w'),
        ("Login(user=app, password=%s, port=1)", "pw"),
        ("{'user': 'app', 'apiKey': '%s'}", "abc"),
        ('{"error": "{\\"client_secret\\": \\"%s\\"}"}', "abc"),
        ("Command '['mysql', '--password', '%s']' returned 1", "pw"),
        ("login failed with password: %s", "hunter2"),
        ("headers={'Authorization': 'Basic %s'}", "YTpi"),
        ("Illegal header value b'Bearer %s '", "abc123def"),
        ("X-Api-Key: %s", "abc123def"),
        ("Cookie: %s", "sid=abc; theme=dark"),
        ("Incorrect API key provided: %s.", "sk-proj-" + "aB3" * 10),
        ("bad credentials %s", "ghp_" + "a" * 36),
        ("expired %s", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.abc"),
        ("-----BEGIN RSA PRIVATE KEY-----%s-----END RSA PRIVATE KEY-----", "\nMIIB+a/b\nabc=\n"),
    ],
)
def test_only_the_credential_goes(template, secret):
    clean = template % "[redacted]"
    assert scrub_credentials(template % secret) == clean
    assert scrub_credentials(clean) == clean


@pytest.mark.parametrize(
    "text",
    [
        "404 for http://localhost:8080/users/@me",
        "ssh://git@example.com/a.git and postgresql://app@db:5432/shop",
        "password: Field required; api_key: Input should be a valid string",
        "Unexpected token: '}' with max_tokens=100 and key=name",
        "token = read_token(path2)\nif password==other: pass",
        "Set OPENAI_API_KEY=... or api_key=$KEY, or pass api_key=<key>. It was api_key=None.",
        "Write postgresql://USER:PASSWORD@HOST/DATABASE",
        "KeyError: 'password'",
        "pip install sk-learn-contrib-lightning; hf_hub_download_with_retries()",
    ],
)
def test_other_text_stays(text):
    assert scrub_credentials(text) == text


@pytest.mark.parametrize("name", ["SHOP_PASSWORD", "SHOP_PASSPHRASE", "SHOP_PAT", "SHOP_PWD"])
def test_a_secret_of_the_environment_goes_wherever_it_stands(monkeypatch, name):
    monkeypatch.setenv(name, "correct horse")
    monkeypatch.setenv("SHOP_NAME", "corner shop")
    assert scrub_credentials("corner shop refused 'correct horse'") == "corner shop refused '[redacted]'"
