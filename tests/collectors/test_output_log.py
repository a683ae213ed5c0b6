import io
import itertools
import re
import resource
import subprocess

import pytest
from tqdm import tqdm

from collectors.command import lines
from collectors.command.output_log import OutputLog

from ..helpers import documents
from .test_record_run import ENV, RECORD_RUN, record

KEY = ["-----BEGIN PRIVATE KEY-----", *(f"{letter}x9/Q" * 12 for letter in "ABC"), "-----END PRIVATE KEY-----"]


def written(tmp_path, chunks, **options):
    """The log's lines after its first, where each chunk is written before the next is printed."""
    log = OutputLog(tmp_path / "output.log", "abc", **options)
    for chunk in chunks:
        log.add(*chunk if isinstance(chunk, tuple) else (1, chunk))
        log.write()
        assert (tmp_path / "output.log").stat().st_size <= options.get("most_bytes", 10**7)
    log.write(final=True)
    return (tmp_path / "output.log").read_text().splitlines()[1:]


def count_with_markers(kept):
    return sum(int(found[1]) if (found := re.match(r"\[runfolio\] (\d+) lines", line)) else 1 for line in kept)


def test_each_attempt_is_appended_under_its_id_and_ranks_have_files(folder):
    record(folder, "sh", "-c", "echo one; echo '[runfolio] attempt x'")
    record(folder, "sh", "-c", r"printf 'two \377' >&2")
    first, second = (one["attempt"] for one in documents(folder / "logs.json") if one["type"] == "attempt")
    assert (folder / "output.log").read_text() == (
        f"[runfolio] attempt {first}\none\n [runfolio] attempt x\n[runfolio] attempt {second}\ntwo \ufffd\n"
    )
    subprocess.run([*RECORD_RUN, folder, "--", "echo", "three"], env=ENV | {"RANK": "2"}, capture_output=True)
    assert (folder / "output.rank2.log").read_text().endswith("\nthree\n")


def test_streams_do_not_cut_into_each_others_lines(tmp_path):
    assert written(tmp_path, [(1, "loss "), (2, "warning\n"), (1, "0.5\r"), (1, "\n")]) == ["warning", "loss 0.5"]


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_secrets_split_over_chunks_and_lines_are_masked(tmp_path, monkeypatch, size):
    monkeypatch.setenv("DB_PASSWORD", "first-half-1\nsecond-half-2")
    token = "hf_" + "aB3" * 10
    text = "\n".join([f"got \x1b[1m{token}\x1b[0m", "password=tr0ub4dor", *KEY, "first-half-1", "second-half-2", "end"])
    kept = "\n".join(written(tmp_path, [text[start : start + size] for start in range(0, len(text), size)]))
    assert kept.startswith("got ***\npassword=***\n") and kept.endswith("\nend")
    assert not re.search("aB3|tr0ub|x9/Q|half", kept)


@pytest.mark.parametrize("form", ["\rstep {}", "step {}\r", "\b\b\b\b\b\b\rstep {}", "\n\rstep {}\x1b[A"])
def test_a_bar_leaves_its_last_state_and_one_now_and_then(tmp_path, monkeypatch, form):
    log, now = OutputLog(tmp_path / "output.log", "abc"), 0.0
    reader = log._readers[1]
    monkeypatch.setattr(reader, "read", lambda text, _: lines.LineReader.read(reader, text, now))
    for step in range(2000):
        now = step / 100
        log.add(1, form.format(step))
        log.write()
    log.write(final=True)
    kept = [line for line in (tmp_path / "output.log").read_text().splitlines()[1:] if line]
    assert len(kept) == 4 and kept[-1] == "step 1999"


@pytest.mark.parametrize("position", [0, 1])
def test_a_bar_that_is_wiped_leaves_its_last_state(tmp_path, position):
    printed = io.StringIO()
    for epoch in range(3):
        with tqdm(total=4, file=printed, leave=False, position=position, bar_format="{desc}") as bar:
            for step in range(4):
                bar.set_description_str(f"epoch {epoch} step {step}")
    assert list(filter(None, written(tmp_path, [printed.getvalue()]))) == [f"epoch {n} step 3" for n in range(3)]


def test_the_bound_keeps_both_ends_rare_lines_and_an_even_middle(tmp_path):
    def printed(step):
        return f"iter {step}: loss {1 / (step + 1):.4f}\nlr {step}e-9\n" + f"val {step}\n" * (step % 500 == 0)

    chunks = ["".join(map(printed, range(start, start + 200))) for start in range(0, 40_000, 200)]
    kept = written(tmp_path, chunks, most_bytes=100_000)
    whole = "".join(chunks).splitlines()
    assert (kept[:100], kept[-500:], count_with_markers(kept)) == (whole[:100], whole[-500:], len(whole))
    assert sum(line.startswith("val") for line in kept) == 80
    for name in ("iter", "lr"):
        steps = [int(re.search(r"\d+", line)[0]) for line in kept if line.startswith(name)]
        middle = [step for step in steps if 1000 < step < 36_000]
        assert len(middle) > 100 and len({later - step for step, later in itertools.pairwise(middle)}) == 1


def test_the_bound_holds_over_attempts_and_for_text_with_no_pattern(tmp_path):
    words = ("".join(letters) * 20 + "\n" for letters in itertools.product("abcdefghijklmnopqrstuvwxyz", repeat=3))
    for _ in range(5):
        kept = written(tmp_path, ["".join(itertools.islice(words, 3000)), "x" * 10**6], most_bytes=200_000)
    assert (kept.count("[runfolio] attempt abc"), count_with_markers(kept)) == (4, 5 * 3001 + 4)
    assert kept[-1].endswith("x …")


def test_a_flood_keeps_its_ends_and_only_whole_lines(tmp_path):
    log = OutputLog(tmp_path / "output.log", "abc")
    text = "".join(f"{number:099}\n" for number in range(100_000))
    for start in range(0, len(text), 65_536):
        log.add(1, text[start : start + 65_536])
    log.write(final=True)
    kept = (tmp_path / "output.log").read_text().splitlines()[1:]
    assert (int(kept[0]), int(kept[-1]), count_with_markers(kept)) == (0, 99_999, 100_000)
    assert sum(len(line) != 99 for line in kept) == 1


def test_a_full_disk_costs_only_lines(folder):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    result = record(folder, "seq", "100000", preexec_fn=limit)
    assert (result.returncode, result.stdout.count(b"\n")) == (0, 100_000)
    assert result.stderr.count(b"cannot write") == 1 and b"output.log" in result.stderr
    assert (folder / "output.log").read_text()[-1:] in ("", "\n")


def test_the_users_own_file_of_that_name_is_left_alone(folder):
    folder.mkdir()
    with open(folder / "output.log", "w") as file:
        subprocess.run([*RECORD_RUN, folder, "--", "echo", "hi"], env=ENV, stdout=file, stderr=subprocess.DEVNULL)
    assert b"left as it is" in record(folder, "echo", "again").stderr
    assert (folder / "output.log").read_text() == "hi\n"
