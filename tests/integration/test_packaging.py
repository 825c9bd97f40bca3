"""The collection installs from a tarball and from Git, carries only itself, and works away from the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.ansible import BIN, ROOT, environment
from tests.support.queues import Queue
from tests.support.rabbitmq import job

# What a working checkout holds besides the project. The fixture plants each, so that its absence proves something.
CLUTTER = (
    ".venv/pyvenv.cfg",
    ".cache/mypy/data.json",
    ".ansible/tmp/file",
    ".ruff_cache/file",
    "hookd/__pycache__/stale.cpython-311.pyc",
    "outage-recovery-0.1.0.tar.gz",
)
LINK = ".collections/ansible_collections/outage/recovery"
SHIPPED = {"docs", "hookd", "meta", "playbooks", "plugins", "roles"}
SHIPPED |= {"FILES.json", "LICENSE", "MANIFEST.json", "CHANGELOG.md", "README.md", "requirements.txt", "bindep.txt"}


def run(*command, cwd, **env):
    """Run a program that can find the checkout neither through Python nor through Ansible nor through Git."""
    outside = {name: value for name, value in environment().items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    outside.update(ANSIBLE_COLLECTIONS_PATH=str(cwd / "collections"), ANSIBLE_HOME=str(cwd / "home"))
    outside.update(PYTHONDONTWRITEBYTECODE="1", **env)
    outside = {name: value for name, value in outside.items() if value is not None}
    done = subprocess.run(
        command, cwd=cwd, env=outside, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of the work tree as a Git repository, with uncommitted work committed."""
    copy = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    for name in (*CLUTTER, LINK):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
    for name in CLUTTER:
        (copy / name).write_text("clutter")
    (copy / LINK).symlink_to("../../..")
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "--all"), ("commit", "--message=Everything")):
        run(*git, *command, cwd=copy, GIT_CONFIG_GLOBAL=os.devnull)
    return copy


@pytest.fixture(scope="module", params=["tarball", "git"])
def elsewhere(request, checkout, tmp_path_factory):
    """An operator's directory, with the collection installed in `collections`."""
    directory = tmp_path_factory.mktemp(request.param)
    source = f"git+file://{checkout}"
    if request.param == "tarball":
        run(BIN / "ansible-galaxy", "collection", "build", checkout, cwd=directory)
        (source,) = directory.glob("outage-recovery-*.tar.gz")
    run(BIN / "ansible-galaxy", "collection", "install", "--offline", source, cwd=directory)
    return directory


@pytest.fixture
def installed(elsewhere):
    return elsewhere / "collections/ansible_collections/outage/recovery"


@pytest.mark.parametrize("vhost", ["3"], indirect=True)
def test_the_readmes_first_commands_work_and_end_in_another_directory(checkout, cluster, vhost, tmp_path):
    """Only the servers' addresses are replaced. pip gets no index, so it can only confirm what is installed."""
    block = re.search(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    commands = list(filter(None, block.replace("\\\n", "").splitlines()))
    first = next(number for number, command in enumerate(commands) if command.startswith("export"))
    clone, home, other = (tmp_path / name for name in ("clone", "home", "other"))
    home.mkdir()
    other.mkdir()
    new_user = {**dict.fromkeys(name for name in environment() if name.startswith("ANSIBLE_")), "ANSIBLE_HOME": None}
    new_user.update(HOME=str(home), PIP_NO_INDEX="1")
    run("git", "clone", checkout, clone, cwd=tmp_path)
    run("sh", "-ec", "\n".join(commands[:first]), cwd=clone, **new_user)
    assert run("git", "status", "--porcelain", "--ignored", cwd=clone) == ""
    shutil.rmtree(clone)

    def recovers(lines, address):
        export = re.sub(r"postgresql://\S+", shlex.quote(address), lines[0])
        output = run("sh", "-ec", "\n".join([export, *lines[1:]]), cwd=other, **new_user)
        assert re.search(r"(?s)survey: complete [^\n]* 2 in the backlog.*recover: .*gate: open", output), output

    database = cluster.create_database()
    Queue(database, "orders")
    dead_letters = Queue(database, "orders_dlq")
    vhost.work_queue("orders", dead="orders.dlq")
    errors = ("ConnectionError: payments:8443 refused the connection", "TimeoutError: order 17 took over 30 s")
    for number, error in enumerate(errors):
        dead_letters.send({"order": number}, {"error": error})
        vhost.dead_letters([job(number)], "orders", "orders.dlq", application_headers={"error": error})
    recovers(commands[first:], database.dsn)

    worker = vhost.connect()
    worker.basic_consume("orders", no_ack=True, callback=lambda message: None)
    export, *plays = (line.replace("_dsn", "_amqp_url").replace("_DSN", "_AMQP_URL") for line in commands[first:])
    # The test's broker is not on the standard ports.
    recovers([export, *(f"{play} -e recovery_management_url={vhost.node.management_url}" for play in plays)], vhost.url)
    worker.connection.close()


def test_it_carries_the_collection_and_nothing_else(installed, checkout):
    assert {path.name for path in installed.iterdir()} <= SHIPPED
    assert [path for path in installed.rglob("*") if path.is_symlink() or path.name.startswith(".")] == []

    def sources(root):
        parts = ("hookd", "meta", "playbooks", "plugins", "roles")
        return {path.relative_to(root) for part in parts for path in (root / part).rglob("*") if path.is_file()}

    assert sources(installed) == sources(checkout) - set(map(Path, CLUTTER))


def test_an_execution_environment_gets_what_it_needs(elsewhere):
    builder = Path(sys.executable).with_name("ansible-builder")
    found = run(builder, "introspect", elsewhere / "collections", cwd=elsewhere)
    for requirement in ("psycopg[binary]>=3.1", "amqp>=5.1,<6", "redis>=5", "openssh-clients [platform:rpm]"):
        assert requirement in found


def test_no_module_is_missing_from_its_action_group():
    groups = yaml.safe_load((ROOT / "meta/runtime.yml").read_text())["action_groups"]
    names = ("jobs", "pgmq", "rabbitmq")
    assert groups == {name: sorted(path.stem for path in ROOT.glob(f"plugins/modules/{name}_*.py")) for name in names}


def test_every_module_has_a_page(elsewhere, checkout):
    names = {f"outage.recovery.{path.stem}" for path in checkout.glob("plugins/modules/[!_]*.py")}
    assert names
    pages = json.loads(run(BIN / "ansible-doc", "--json", *names, cwd=elsewhere))
    assert set(pages) == names
    for name, page in pages.items():
        assert page["doc"]["filename"].startswith(str(elsewhere)), name
        assert page["doc"]["description"], name
        assert page["doc"]["options"], name
        assert name in page["examples"]
        assert page["return"], name


def test_every_role_has_a_page(elsewhere, checkout):
    names = {f"outage.recovery.{path.parent.parent.name}" for path in checkout.glob("roles/*/tasks/main.yml")}
    assert "outage.recovery.hook_daemon" in names
    assert set(json.loads(run(BIN / "ansible-doc", "--type=role", "--json", *names, cwd=elsewhere))) == names


def test_recover_runs_from_outside_the_checkout(elsewhere, receiver, tmp_path):
    journal = shutil.copytree(ROOT / "tests/samples/journal", tmp_path / "pending")
    host = {
        "ansible_connection": "local",
        "ansible_python_interpreter": sys.executable,
        "ansible_become": False,
        "recovery_journals": [{"path": str(journal), "receiver": {"type": "palace", "url": receiver.url}}],
        "recovery_report_dir": str(tmp_path / "reports"),
    }
    (tmp_path / "inventory.yml").write_text(json.dumps({"all": {"hosts": {"app1": host}}}))
    recover = (BIN / "ansible-playbook", "--inventory", tmp_path / "inventory.yml", "outage.recovery.recover")

    run(*recover, cwd=elsewhere)

    targets = sorted(body["dir"].rpartition("/")[2] for body in receiver.bodies)
    assert targets == ["a", "after-nul", "b", "café", "glued", "old-1", "old-2"]
