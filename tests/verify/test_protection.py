"""No command that runs a script changes a real file, on any system and for any user."""

import os
import signal
import subprocess
import sys
import textwrap
import time
import uuid
from pathlib import Path

import pytest
from scratch import environment, execute

from precision_lint.runtime import environments
from precision_lint.runtime.recorder.protection.image import SMALL_FILE

pytestmark = pytest.mark.tensorflow

TRAINING = """\
import os, shutil, subprocess, tempfile
from pathlib import Path
import torch

model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.randn(3, 4, 8):
    optimizer.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
"""
LARGE = ["project/ckpt/best.pt", "project/ckpt/last.pt", "project/table.h5", "data/deep/set.bin"]
SMALL = ["project/.state/lock", "project/notes.txt", "runs/old/metrics.csv", "home/runs/best.pt"]
DENIED = {"namespaces": "", "landlock": "unshare", "neither": "unshare,landlock"}
IS_ROOT = os.geteuid() == 0
# The user that the tests do not run as is made by a user namespace.
USERS = {
    "root": [] if IS_ROOT else ["unshare", "--map-root-user"],
    "ordinary": ["unshare", "--map-user=1000", "--map-group=1000"] if IS_ROOT else [],
}

everyone = pytest.mark.parametrize("user", USERS)
protected = pytest.mark.parametrize("system", ["namespaces", "landlock"])


class Machine:
    """A project, a home and some data."""

    def __init__(self, folder):
        self.root, self.temporary = folder / "a, b: c", folder / "tmp"
        self.temporary.mkdir()
        for name in LARGE + SMALL + ["project/pyproject.toml"]:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(b"#" * (SMALL_FILE + 1 if name in LARGE else 1))
        self.variables = {
            "HOME": str(self.root / "home"),
            "DATA": str(self.root / "data"),
            "TMPDIR": str(self.temporary),
        }

    def files(self):
        found = (path for path in self.root.rglob("*") if path.name != "train.py")
        return {p: (p.stat().st_mode, p.is_file() and p.read_bytes()) for p in found}

    def command(self, source, arguments, system, user="root", recipe=environments.TORCH):
        head = TRAINING if recipe is environments.TORCH else ""
        (self.root / "project/train.py").write_text(head + textwrap.dedent(source))
        denying = [sys.executable, str(Path(__file__).with_name("restricting.py")), DENIED[system]]
        tool = [sys.executable, "-m", "precision_lint", *arguments, "train.py"]
        return [*USERS[user], *denying, *tool, "--python", str(environments.interpreter(recipe))]

    def run(self, source, *arguments, system="namespaces", user="root", prefix=(), **more):
        before = self.files()
        command = [*prefix, *self.command(source, arguments or ["diagnose"], system, user, **more)]
        done = execute(command, self.root / "project", **self.variables)
        after = self.files()
        done.changed = {p.name for p in {*before, *after} if before.get(p) != after.get(p)}
        return done


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def is_running(marker):
    return subprocess.run(["pgrep", "-f", f"^sleep {marker}"], capture_output=True).returncode == 0


def marker():
    """A time to sleep for, by which the process can be found."""
    return f"600.{uuid.uuid4().int}"


EVERY_WRITE = """
    import h5py
    assert Path(__file__) == Path(os.environ["DATA"]).parent / "project/train.py"
    assert Path("ckpt/best.pt").read_bytes()[:1] == b"#", "an earlier run's write is seen"
    torch.save(model.state_dict(), Path("ckpt/best.pt").resolve())
    torch.load("ckpt/best.pt")
    Path("ckpt/last.pt").resolve().unlink()
    shutil.rmtree(Path("../runs/old").resolve())
    os.mkdir("../runs/old")
    assert os.listdir("../runs/old") == []
    torch.save(model.state_dict(), os.path.expanduser("~/runs/best.pt"))
    os.chmod(os.environ["DATA"] + "/deep/set.bin", 0o600)
    subprocess.run('rm -r .state && echo more >> "$DATA/deep/set.bin"', shell=True, check=True)
    with h5py.File("table.h5", "w") as file:
        file["x"] = x.numpy()
    Path(tempfile.gettempdir(), "left").touch()
"""


@everyone
@pytest.mark.parametrize(
    "arguments",
    [["diagnose"], ["verify", "--before", "train.py"], ["enable", "--policy", "mixed_bfloat16"]],
    ids=lambda arguments: arguments[0],
)
def test_with_namespaces_every_write_succeeds_and_none_lasts(machine, user, arguments):
    done = machine.run(EVERY_WRITE, *arguments, user=user)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.changed == set()
    assert not list(machine.temporary.glob("precision-lint*")) + list(
        machine.temporary.glob("left")
    )


@everyone
def test_a_project_with_a_mount_beneath_it_is_protected_too(machine, user):
    mount = 'mount --bind "$DATA" .state && exec "$@"'
    source = """
        Path("notes.txt").write_text("mine")
        Path("new.txt").write_text("mine")
        os.remove("ckpt/best.pt")
        os.remove(".state/deep/set.bin")
        assert os.path.getsize("table.h5") > 1000
        subprocess.run("echo more >> table.h5", shell=True)
    """
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    done = machine.run(source, user=user, prefix=prefix)
    assert done.returncode == 0, done.stderr
    assert done.changed == set()
    assert "table.h5: Read-only file system" in done.stderr


@pytest.mark.skipif(not IS_ROOT, reason="only root can give a folder away")
@everyone
def test_a_write_beneath_another_users_folder_succeeds(machine, user):
    os.chown(machine.root, 4321, 4321)
    done = machine.run('os.remove(os.environ["DATA"] + "/deep/set.bin")', user=user)
    assert done.returncode == 0, done.stderr
    assert done.changed == set()


@everyone
def test_with_landlock_the_usual_writes_succeed(machine, user):
    source = """
        torch.save(model.state_dict(), "ckpt/best.pt")
        torch.save(model.state_dict(), os.path.expanduser("~/runs/best.pt"))
        os.remove("ckpt/last.pt")
        shutil.rmtree("../runs/old")
        subprocess.run("echo more >> notes.txt && mktemp", shell=True, check=True)
    """
    done = machine.run(source, system="landlock", user=user)
    assert done.returncode == 0, done.stderr
    assert done.changed == set()
    assert "kept from writing" not in done.stderr


@everyone
@pytest.mark.parametrize(
    ("source", "status", "named"),
    [
        ('Path("ckpt/last.pt").resolve().unlink()', 2, "project/ckpt/last.pt"),
        ('torch.save(1, os.environ["DATA"] + "/new.pt")', 2, "data/new.pt"),
        ('os.chmod(os.environ["DATA"], 0o700)', 2, "c/data"),
        ('os.system("rm -r .state/lock")', 0, ".state/lock"),
    ],
)
def test_with_landlock_a_refused_write_is_named(machine, user, source, status, named):
    done = machine.run(source, system="landlock", user=user)
    assert (done.returncode, done.changed) == (status, set()), done.stderr
    (warning,) = [line for line in done.stderr.splitlines() if "kept from writing" in line]
    assert named in warning
    assert "--writable" in warning


def test_a_folder_that_cannot_be_renamed_is_explained(machine):
    done = machine.run('os.rename("ckpt", "older")')
    assert (done.returncode, done.changed) == (2, set())
    assert "`shutil.move` can" in done.stderr


@everyone
def test_without_protection_the_script_runs_only_if_asked(machine, user):
    source = 'Path(os.environ["DATA"], "ran").touch()'
    done = machine.run(source, system="neither", user=user)
    assert (done.returncode, done.changed) == (2, set())
    assert "add --unprotected" in done.stderr
    done = machine.run(source, "diagnose", "--unprotected", system="neither", user=user)
    assert (done.returncode, done.changed) == (0, {"ran"}), done.stderr


@everyone
@protected
def test_writable_lets_only_that_folder_through(machine, user, system):
    source = """
        Path.home().joinpath("runs/download").write_text("kept")
        Path("notes.txt").write_text("lost")
    """
    cache = str(machine.root / "home/runs")
    done = machine.run(source, "diagnose", "--writable", cache, system=system, user=user)
    assert (done.returncode, done.changed) == (0, {"download"}), done.stderr


def test_the_project_cannot_be_made_writable(machine):
    done = machine.run('os.remove("notes.txt")', "diagnose", "--writable", "..")
    assert (done.returncode, done.changed) == (2, set())
    assert "holds the script" in done.stderr


@everyone
@protected
def test_devices_and_shared_memory_work_and_no_child_is_left(machine, user, system):
    seconds = marker()
    source = f"""
        import multiprocessing, pty
        subprocess.Popen(["sleep", "{seconds}"], start_new_session=True)
        subprocess.run("setsid sleep {seconds} &", shell=True)
        Path("/dev/null").write_bytes(Path("/dev/urandom").open("rb").read(1))
        pty.openpty()
        assert os.readlink("/proc/self") == str(os.getpid())
        shared, ready = torch.zeros(1).share_memory_(), multiprocessing.Semaphore(0)
        if os.fork() == 0:
            shared.numpy()[0] = 7
            ready.release()
            os._exit(0)
        assert ready.acquire(timeout=60) and shared.item() == 7
    """
    done = machine.run(source, system=system, user=user)
    assert done.returncode == 0, done.stderr
    assert not is_running(seconds)


@protected
def test_the_time_limit_ends_a_detached_child(machine, system):
    seconds = marker()
    source = f'subprocess.run(["sleep", "{seconds}"], start_new_session=True)'
    done = machine.run(source, "diagnose", "--timeout", "10", system=system)
    assert "did not finish within 10 seconds; raise --timeout" in done.stderr
    assert not is_running(seconds)


@protected
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP], ids=["ctrl-c", "hang-up"])
def test_a_signal_leaves_no_process_and_no_scratch(machine, system, number):
    seconds = marker()
    source = f'subprocess.run(["sleep", "{seconds}"], start_new_session=True)'
    with subprocess.Popen(
        machine.command(source, ["diagnose"], system),
        cwd=machine.root / "project",
        env=environment(**machine.variables),
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while not is_running(seconds):
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(number)
    assert process.returncode == 130
    assert not is_running(seconds)
    assert not list(machine.temporary.glob("precision-lint*"))


@protected
def test_keras_saves_its_files_and_leaves_no_settings(machine, system):
    source = """
        import keras, numpy as np, tensorflow as tf
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
        model(np.ones((4, 2)))
        model.save("table.h5")
        tf.train.Checkpoint(model).save("../runs/old/model")
        with tf.io.gfile.GFile("ckpt/best.pt", "w") as file:
            file.write("changed")
    """
    done = machine.run(source, system=system, recipe=environments.CURRENT)
    assert (done.returncode, done.changed) == (0, set()), done.stderr
