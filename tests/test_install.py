import shutil
import subprocess
import sys

import pytest

from .helpers import ROOT


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_clean_install_makes_a_report_from_any_directory(tmp_path, source):
    project = tmp_path / "project"
    for name in ("collectors", "reporting"):
        shutil.copytree(ROOT / name, project / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, project)
        target = next(tmp_path.glob("*.whl"))
    else:
        call("git", "init", project)
        call("git", "add", ".", cwd=project)
        call("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "x", cwd=project)
        target = f"git+{project.as_uri()}"
    scripts = tmp_path / "venv" / "bin"
    call(sys.executable, "-m", "venv", scripts.parent)
    call(scripts / "pip", "install", "--no-compile", target)
    shutil.rmtree(project)
    shutil.copytree(ROOT / "sample_runs" / "keras", tmp_path / "elsewhere" / "run")

    printed = call(scripts / "make-report", "run", cwd=tmp_path / "elsewhere")

    assert "finished" in printed
    assert "epoch/val_loss" in (tmp_path / "elsewhere" / "run" / "report.html").read_text()
    (tmp_path / "elsewhere" / "keras.py").write_text("")
    script = "import keras, sys; print('collectors.attach.keras' in sys.modules)"
    attached = [scripts / "record-run", "--attach", "attached", "--", scripts / "python", "-c", script]
    assert call(*attached, cwd=tmp_path / "elsewhere") == "True\n"
    installed = {line.split("==")[0] for line in call(scripts / "pip", "list", "--format=freeze").splitlines()}
    assert "runfolio" in installed
    assert not installed & {"torch", "keras"}
