import pytest

from collectors.store.secrets import Masker, holds_secrets, mask_patch, mask_source

SECRET = "q8Zr4Lw0pXv7"
KEY = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cK" + last for last in "abc"]


@pytest.mark.parametrize(
    "source",
    [
        'API_KEY = "{}"',
        'os.environ["WANDB_API_KEY"] = "{}"',
        'os.environ.setdefault("HF_TOKEN", "{}")',
        'wandb.login(key="{}")',
        'parser.add_argument("--api-key", type=str, default="{}")',
        'PASSWORD = (\n    "{}"\n)',
        'SECRET_KEY = """{}"""',
        'url = "postgresql://me:{}@db/runs"',
        'use("{0}")\npassword = "{0}"',
        "# password: {}",
        'key = os.environ.get("DB_PASSWORD") or "{}"',
        'requests.get(url, auth=("me", "{}"))',
        'session.auth = HTTPBasicAuth(user, "{}")',
        "!curl -s -u me:{} https://example.org",
        'settings = """\nDB_PASSWORD={}\n"""',
    ],
)
def test_a_secret_in_python_is_masked_and_the_rest_stays(source):
    masker = Masker()
    assert masker.settled(lambda: mask_source(source.format(SECRET), masker, True)) == source.format("***")


@pytest.mark.parametrize(
    "source",
    [
        "token = tokenizer.eos_token",
        "api_key = load_from_vault(name)",
        'password = os.environ["DB_PASSWORD"]',
        "def embed(cls_token: torch.Tensor, token: torch.Tensor) -> torch.Tensor:",
        "login(token=user_token, api_key=keys.main)",
        "next_token = logits.argmax(-1)",
        'parser.add_argument("--token", default="")\nname = "small"',
        'revision = "' + "0123456789abcdef" * 4 + '"',
        'folder = os.getenv("TOKEN_DIR") or "tokens/train"',
        'token = os.getenv("HF_TOKEN") or ""\nname = "small"',
        "requests.get(url, auth=(user, password))",
        "!curl -u me:$PASSWORD https://example.org",
        "# run wandb login before_training_anything",
        'prompt = "<answer>42</answer>"',
        "query, key, value = self.qkv(x).chunk(3)",
    ],
)
def test_code_that_holds_no_secret_stays(source):
    assert mask_source(source, Masker(), True) == source


@pytest.mark.parametrize(
    "source",
    [
        "db:\n  password: |\n    {}\n  host: here\nnotes: |\n  plain words\n",
        "<user>me</user><password>{}</password>",
        "ENV LANG C.UTF-8\nENV HF_TOKEN {}\nENV API_KEY $GIVEN",
        "wandb login --relogin {}\n",
    ],
)
def test_a_secret_in_a_file_of_settings_is_masked_and_the_rest_stays(source):
    assert mask_source(source.format(SECRET * 2), Masker(), False) == source.format("***")


@pytest.mark.parametrize("sign", "+- ")
@pytest.mark.parametrize("first", [[], ["-----BEGIN PRIVATE KEY-----"]])
def test_a_key_in_a_diff_is_masked_line_by_line(sign, first):
    lines = [sign + line for line in first + KEY]
    patch = "\n".join(["--- a/a.py", "+++ b/a.py", f'@@ -1,4 +1,4 @@ PASS = "{SECRET}', *lines, " x = 1", ""])
    masked = mask_patch(patch, "a.py", Masker())
    assert "MIIE" not in masked and SECRET not in masked
    assert [line[:1] for line in masked.split("\n")] == [line[:1] for line in patch.split("\n")]


def test_files_that_are_for_secrets():
    secret = ".env a/.env.local prod.env .envrc id_rsa tls.KEY a/.ssh/config secrets.py gcp-credentials.json .netrc"
    plain = "environment.yml envs/maze.py gym.envs.py keys.py tokenizer.json secret_sharing.py monkey.txt"
    assert [name for name in f"{secret} {plain}".split() if holds_secrets(name)] == secret.split()
