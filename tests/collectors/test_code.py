"""`code=True`, in real programs inside real git repositories."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from collectors import Run, Tracker
from collectors.probes.code.changes import MAX_DIFF_CHARS
from collectors.probes.code.settings import scheduler_job
from reporting import create_report, load_run, load_runs
from reporting.cli import main

from ..helpers import ROOT

TRAIN = """
import sys
from collectors import Run
import model
with Run(sys.argv[1], {"lr": 0.1}, system=False) as run:
    run.log({"loss": 1.0})
"""
PASSWORD = "hunter2-Tr0ub4dor"
GIVEN = "given = 'known-by-use-only-1'"


class Project:
    """A folder with a script and a module, and a run folder outside it."""

    def __init__(self, tmp_path):
        self.root, self.folder = tmp_path / "project", tmp_path / "run"
        self.env = os.environ | {"PYTHONPATH": str(ROOT), "RUNFOLIO_OFF": "", "PYTHONDONTWRITEBYTECODE": "1"}
        self.env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        self.write("train.py", TRAIN)
        self.write("model.py", "activation = 'gelu'\n")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def git(self, *arguments):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
        return subprocess.run(command, cwd=self.root, env=self.env, check=True, capture_output=True, text=True).stdout

    def commit(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-qm", "first")
        return self.git("rev-parse", "HEAD").strip()

    def run(self, *arguments, code=0, **env):
        command = [sys.executable, *(arguments or ["train.py"]), str(self.folder)]
        done = subprocess.run(command, cwd=self.root, env=self.env | env, capture_output=True, text=True, timeout=200)
        assert (done.returncode, done.stderr) == (code, "")
        return done.stdout

    def code(self, *arguments, **options):
        self.run(*arguments, **options)
        return load_run(self.folder).code

    def everything(self):
        """The run's files and its page."""
        create_report(self.folder)
        return "".join(path.read_text() for path in self.folder.rglob("*") if path.is_file())

    def fake_git(self, body):
        """The environment in which `git` is a shell script, with the real one as $GIT."""
        script = self.write("../bin/git", f"#!/bin/sh\nGIT={shutil.which('git')}\n{body}\n")
        script.chmod(0o755)
        return {"PATH": f"{script.parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def notebook(source, output):
    cell = {"cell_type": "code", "source": [source], "outputs": [{"output_type": "stream", "text": [output]}]}
    return json.dumps({"cells": [cell], "nbformat": 4}, indent=1)


def test_a_clean_tree_gives_the_script_the_commit_the_packages_and_the_job(project):
    commit = project.commit()
    project.write("untracked.txt", "never to be seen")
    code = project.code(SLURM_JOB_ID="4711", OMP_NUM_THREADS="3")
    assert (code.script, code.text, code.commit, code.dirty, code.diff) == ("train.py", TRAIN, commit, False, "")
    assert (code.job, code.settings["OMP_NUM_THREADS"], code.changed_late) == ("Slurm 4711", "3", [])
    assert code.packages["psutil"] == psutil.__version__
    assert "never to be seen" not in project.everything()


def test_the_diff_has_staged_and_unstaged_changes_and_applies(project):
    project.commit()
    project.write("model.py", "activation = 'silu'\n")
    project.write("new dir/größe.py", "width = 8\n")
    project.git("add", "new dir")
    code = project.code()
    assert code.dirty
    assert "-activation = 'gelu'\n+activation = 'silu'\n" in code.diff
    assert "+width = 8\n" in code.diff
    project.git("apply", "--reverse", "--check", str(project.write("../patch", code.diff.encode())))


def test_secrets_key_files_and_notebook_outputs_are_left_out(project):
    files = [".env", "deploy/.env.prod", "server.pem", "conf/secrets.yaml", "old.key"]
    for name in files:
        project.write(name, f"before_marker of {name}\n")
    project.write("study.ipynb", notebook("rate = 1", "output_marker 1"))
    project.commit()
    for name in files[:-1]:
        project.write(name, "after_marker\n")
    project.git("mv", "old.key", "harmless.txt")
    project.write("study.ipynb", notebook("rate = 2", "output_marker 2"))
    project.write("model.py", f'db_password = "{PASSWORD}"\nsame = "in-the-environment-77"\n')
    project.write("train.py", TRAIN.replace('{"lr": 0.1}', '{"api_key": given}').replace("import model", GIVEN))
    code = project.code(MY_API_KEY="in-the-environment-77")
    assert "-rate = 1\n+rate = 2\n" in code.diff
    assert '+db_password = "***"\n+same = "***"\n' in code.diff
    everything = project.everything()
    for hidden in ("before_marker", "after_marker", "output_marker", PASSWORD, "in-the-environment", "known-by-use"):
        assert hidden not in everything
    left_out = "; ".join(code.left_out)
    assert [name for name in (*files[:-1], "harmless.txt", "outputs in study.ipynb") if name not in left_out] == []


def test_a_secret_that_is_named_only_later_stays_out_of_the_report(project):
    later = "    run.flush(); import time; time.sleep(0.7); run.log_params({'api_key': given})\n"
    project.write("train.py", TRAIN.replace("import model", GIVEN) + later)
    assert "given = '***'" in project.code().text


def test_git_writes_nothing_and_runs_none_of_the_repositorys_programs(project, tmp_path):
    project.write(".gitattributes", "*.py diff=spy\n*.dat filter=spy\n")
    touched = [project.write("weights.dat", "1\n"), project.write("same.txt", "1\n")]
    project.commit()
    spy = project.write("../spy", f"#!/bin/sh\ntouch {tmp_path / 'ran'}\n")
    spy.chmod(0o755)
    settings = "diff.external diff.spy.command diff.spy.textconv core.fsmonitor core.pager filter.spy.clean"
    for name in settings.split():
        project.git("config", name, str(spy))
    project.write("model.py", "activation = 'silu'\n")
    project.write("weights.dat", "2\n")
    for path in touched:  # which makes git want to refresh its index
        os.utime(path, (1e9, 1e9))

    def state():
        return {path: path.stat().st_mtime_ns for path in [project.root / ".git", *(project.root / ".git").rglob("*")]}

    before = state()
    code = project.code(GIT_EXTERNAL_DIFF=str(spy))
    assert "+activation = 'silu'" in code.diff
    assert "changes to weights.dat (stored through a git filter)" in code.left_out
    assert state() == before
    assert not (tmp_path / "ran").exists()


def test_huge_and_binary_changes_do_not_crowd_out_the_code(project):
    names = [f"a{number}.csv" for number in range(8)]
    for name in (*names, "huge.csv", "a.bin"):
        project.write(name, "")
    project.commit()
    for name in names:
        project.write(name, f"{name},1\n" * 5000)
    project.write("huge.csv", "1,2\n" * 500_000)
    project.write("a.bin", bytes(range(256)))
    project.write("model.py", "activation = 'silu'\n")
    project.write("train.py", TRAIN + "# padding\n" * 20_000)
    code = project.code()
    assert "+activation = 'silu'" in code.diff
    assert len(code.diff) < MAX_DIFF_CHARS + 2000
    assert code.text.endswith("# padding\n") and len(code.text) <= 100_000
    left_out = "; ".join(code.left_out)
    assert [name for name in ("huge.csv", "a.bin", "a7.csv", "the script after line") if name not in left_out] == []


def test_without_git_an_imported_file_is_known_only_by_its_checksum(project):
    first = project.code()
    assert (first.text, first.commit, first.dirty) == (TRAIN, None, None)
    assert first.left_out == ["changes to other files (there is no git repository)"]
    assert not project.code().differs_from(first)
    project.write("model.py", "activation = 'untracked_marker'\n")
    assert project.code().differs_from(first)
    everything = project.everything()
    assert "untracked_marker" not in everything
    assert "Attempt 2 changed model.py." in everything


def test_a_repository_with_no_commit_gives_what_is_staged(project):
    project.git("init", "-q")
    project.git("add", "model.py")
    code = project.code()
    assert (code.commit, code.dirty, code.text) == (None, True, TRAIN)
    assert "+activation = 'gelu'" in code.diff


@pytest.mark.parametrize(
    ("arguments", "name"),
    [(["../outside.py"], "outside.py"), (["-m", "package.main"], "package/main.py"), (["-c", TRAIN], "python -c")],
)
def test_other_ways_to_start(project, arguments, name):
    project.write("package/main.py", TRAIN)
    project.write("../outside.py", TRAIN)
    commit = project.commit()
    code = project.code(*arguments, PYTHONPATH=f"{ROOT}{os.pathsep}{project.root}")
    assert (code.script, code.text, code.commit) == (name, TRAIN, commit)


def test_under_a_launcher_the_script_is_the_users_outermost_file(project):
    assert project.code("-m", "cProfile", "-o", os.devnull, "train.py").text == TRAIN


def test_a_notebook_gives_its_cells_without_outputs(project):
    pytest.importorskip("IPython")
    kernel = textwrap.dedent(
        f"""
        import sys
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        cells = ["rate = 1", "'output' + '_marker'", "password = '{PASSWORD}'", "rate = 1"]
        for cell in [*cells, f"from collectors import Run\\nRun({{sys.argv[1]!r}}).close()"]:
            shell.run_cell(cell, store_history=True)
        """,
    )
    assert "output_marker" in project.run("-c", kernel, IPYTHONDIR=str(project.root / "ipython"))
    code = load_run(project.folder).code
    assert code.script == "notebook"
    assert code.text.startswith("# %%\n'output' + '_marker'\n\n# %%\npassword = '***'\n\n# %%\nrate = 1\n\n# %%\nfrom")
    assert "output_marker" not in project.everything()


def test_a_script_that_was_saved_after_the_start_is_marked(project):
    project.write("train.py", "import time; time.sleep(0.3); open(__file__, 'a').write('# later')\n" + TRAIN)
    assert project.code().changed_late == ["train.py"]
    assert "Saved after the process began" in project.everything()


def test_a_sweep_gathers_once_and_an_edit_meanwhile_changes_nothing(project, tmp_path):
    sweep = """
        import os, sys, threading
        from collectors import Run
        listings = []
        def note(event, arguments):
            if event == "os.listdir" and threading.current_thread().name == "runfolio-code":
                listings.append(arguments[0])
        sys.addaudithook(note)
        for trial in range(3):
            Run(f"{sys.argv[1]}/{trial}", system=False).close()
            open("model.py", "a").write("# edited\\n")
        assert listings and len(listings) == len(sys.path)
    """
    project.write("train.py", sweep)
    project.commit()
    project.run(**project.fake_git(f'echo "$*" >> {tmp_path / "calls"}; exec $GIT "$@"'))
    assert (tmp_path / "calls").read_text().count(" status ") == 1
    codes = [run.code for run in load_runs(project.folder)]
    assert [code.dirty for code in codes] == [False] * 3
    assert codes[0].packages is codes[2].packages and codes[0].text is codes[2].text


def test_only_the_first_rank_records_it(project):
    project.commit()
    for rank in "10":
        project.run(RANK=rank, WORLD_SIZE="2")
    assert "import model" not in (project.folder / "rank1_logs.json").read_text()
    assert (project.folder / "logs.json").read_text().count('"name":"script"') == 1


def test_a_hanging_git_is_waited_for_once_outside_the_duration_and_ended(project, tmp_path):
    sweep = """
        import sys, time
        from collectors import Run
        from collectors.probes.code import probe
        probe.PATIENCE_SECONDS = 2
        Run(f"{sys.argv[1]}/0", system=False).close()
        print(time.time())
        probe.PATIENCE_SECONDS = 1000
        Run(f"{sys.argv[1]}/1", system=False).close()
    """
    project.write("train.py", sweep)
    project.commit()
    hang = f'case "$*" in *status*) echo $$ >> {tmp_path / "pids"}; exec sleep 1000;; esac; exec $GIT "$@"'
    closed = float(project.run(**project.fake_git(hang)))
    runs = load_runs(project.folder)
    assert runs[0].workers[0].end < closed - 1.5
    for run in runs:
        assert (run.status, run.code.dirty, run.code.script) == ("finished", None, "train.py")
    assert runs[0].code.left_out == ["changes to other files (git did not answer in time)"]
    left = [psutil.Process(int(pid)) for pid in (tmp_path / "pids").read_text().split() if psutil.pid_exists(int(pid))]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in left)


def test_a_slow_git_still_gives_the_commit_with_code_off(project):
    commit = project.commit()
    assert project.code(RUNFOLIO_OFF="health, code", **project.fake_git('sleep 0.2; exec $GIT "$@"')) is None
    assert load_run(project.folder).workers[0].provenance["program"]["git_commit"] == commit
    assert "import model" not in (project.folder / "logs.json").read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_job_has_its_code_and_a_fork_adds_none(project, number):
    ending = f"""
    import os, time
    if not os.fork():
        run.close()
        os._exit(0)
    while '"changes"' not in open(sys.argv[1] + "/logs.json").read():
        time.sleep(0.05)
    os.kill(os.getpid(), {int(number)})
"""
    project.write("train.py", (TRAIN + ending[1:]).encode())
    commit = project.commit()
    assert project.code(code=-number).commit == commit
    assert (project.folder / "logs.json").read_text().count('"name":"script"') == 1


def test_record_run_takes_the_script_of_its_command(project):
    project.write("job.sh", "echo first\n")
    project.commit()
    project.write("job.sh", "echo second\n")
    command = [sys.executable, "-m", "collectors.cli", str(project.folder), "--", "sh", "job.sh"]
    subprocess.run(command, cwd=project.root, env=project.env, check=True, capture_output=True)
    code = load_run(project.folder).code
    assert (code.script, code.text, code.dirty, code.packages) == ("job.sh", "echo second\n", True, {})
    assert "+echo second" in code.diff


def test_torch_settings_are_read_as_they_were_in_training(folder, monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setenv("RUNFOLIO_OFF", "")
    with Run(folder, system=False):
        monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    run = load_run(folder)
    settings = run.code.settings
    assert (settings["torch cuDNN benchmark"], settings["torch TF32 in matmul"]) == (True, False)
    assert (settings["torch threads"], settings["torch matmul precision"]) == (torch.get_num_threads(), "highest")
    assert Path(run.code.script).suffix == ".py"


@pytest.mark.parametrize(
    ("variables", "job"),
    [
        ({"PBS_JOBID": "12.head"}, "PBS 12.head"),
        ({"LSB_JOBID": "5"}, "LSF 5"),
        ({"JOB_ID": "7", "SGE_ROOT": "/sge"}, "Grid Engine 7"),
        ({"JOB_ID": "7"}, None),
    ],
)
def test_the_schedulers_job(monkeypatch, variables, job):
    monkeypatch.setattr(os, "environ", variables)
    assert scheduler_job() == job


def test_notes_and_tags_of_all_collectors_and_attempts_are_kept_and_are_no_parameters(folder):
    with Run(folder, {"lr": 1}, system=False, notes=f"SiLU, password={PASSWORD}", tags=["ablation", "v2"]):
        Tracker([], "id", 0, tags="by hand")
    Run(folder, system=False, notes="resumed", tags=("v2",)).close()
    run = load_run(folder)
    assert (run.notes, run.labels) == ("SiLU, password=***\n\nresumed", ["ablation", "v2", "by hand"])
    assert set(run.params) == {"lr", "num_replicas"}
    assert PASSWORD not in (folder / "logs.json").read_text()


@pytest.mark.parametrize(
    ("option", "value", "error"),
    [
        ("code", "no", TypeError),
        ("notes", 3, TypeError),
        ("notes", "x" * 10_001, ValueError),
        ("tags", [1], TypeError),
        ("tags", {"a": "b"}, TypeError),
        ("tags", ["x" * 201], ValueError),
    ],
    ids=lambda value: str(value)[:10],
)
def test_a_wrong_option_raises_at_once(folder, option, value, error):
    with pytest.raises(error, match=option):
        Run(folder, **{option: value})


def test_committing_changes_is_no_difference_and_another_commit_names_its_files(tmp_path):
    project = Project(tmp_path)
    project.write("old name.txt", "moved")
    project.write("gone.txt", "deleted")
    project.commit()

    def run(name):
        project.folder = tmp_path / name
        return project.code()

    def difference(*names):
        output = ["-o", str(tmp_path / "r.html"), "--json", str(tmp_path / "r.json")]
        assert main([*(str(tmp_path / name) for name in names), *output]) == 0
        return json.loads((tmp_path / "r.json").read_text())["difference"]["code"]

    run("gelu")
    project.write("model.py", "activation = 'silu'\n")
    project.git("mv", "old name.txt", "new name.txt")
    (project.root / "gone.txt").unlink()
    run("dirty")
    project.commit()
    run("committed")
    other, same = difference("gelu", "committed"), difference("dirty", "committed")
    assert "holds code: a diff" not in (tmp_path / "r.html").read_text()
    assert same["state"] == "same" and "though the commits differ" in same["notes"][0]
    assert (other["state"], other["files"]) == ("different", ["model.py"])
    project.write("model.py", f"password = '{PASSWORD}'\n")
    masked = run("masked")
    assert (masked.tree, masked.tracked_digests) == ("", {})  # a guess at the password could be tried against them
