import argparse

import pytest

from collectors.store.secrets import mask, mask_command


@pytest.mark.parametrize("name", ["token", "hf_token", "HF_TOKEN", "db.password", "clientSecret", "api_key", "apiKey"])
def test_text_under_a_secret_name_is_masked(name):
    assert mask({"outer": {name: "abc", "other": "kept"}}) == {"outer": {name: "***", "other": "kept"}}
    assert mask_command(["x.py", f"--{name}", "abc", f"--{name}=abc", f"{name}=a b"]) == [
        *("x.py", f"--{name}", "***", f"--{name}=***", f"{name}=***")
    ]


@pytest.mark.parametrize("name", ["max_tokens", "tokenizer", "eos_token", "pad_token", "key", "secretary"])
def test_look_alikes_are_kept(name):
    assert mask({name: "abc"}) == {name: "abc"}
    assert mask_command([f"--{name}", "abc", f"--{name}=abc"]) == [f"--{name}", "abc", f"--{name}=abc"]


def test_numbers_and_flags_are_not_secrets():
    assert mask({"loss_per_token": 0.5, "use_auth_token": True}) == {"loss_per_token": 0.5, "use_auth_token": True}


def test_secrets_inside_text_are_masked():
    texts = [
        str(argparse.Namespace(token="abc", lr=1)),
        "train --password abc --lr 1",
        "https://x.invalid/?token=abc&a=1",
    ]
    assert [mask(text) for text in texts] == [
        *("Namespace(token=***, lr=1)", "train --password *** --lr 1", "https://x.invalid/?token=***&a=1")
    ]
