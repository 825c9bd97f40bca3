"""No kind of command is printed unless a test pastes it into a shell.

A test names the topics that it pastes with the marker `pastes`, and the fixture `fleet` holds it to that. So each kind
runs once, in a scenario that can tell whether it helped.
"""

import ast
from pathlib import Path

from tests.support.ansible import ROOT

NEEDS_SYSTEMD = {"start_hookd"}  # It would install a service here, so test_webhook_route.py adds --list-hosts.
OF_THE_CAUSES = {"replay_cause", "waiting"}  # The report has these beside each cause.
SOURCES = sorted((ROOT / "plugins/plugin_utils").rglob("*.py"))


def calls(node, *names):
    found = (one for one in ast.walk(node) if isinstance(one, ast.Call))
    return [call for call in found if ast.unparse(call.func) in names]


def parse(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def test_every_topic_with_a_command_is_pasted():
    advice = [call for path in SOURCES for call in calls(parse(path), "Advice")]
    printed = {ast.literal_eval(call.args[0]) for call in advice if ast.unparse(call.args[2]) != "[]"}
    tests = Path(__file__).parent.glob("test_*.py")
    pasted = {arg.value for path in tests for call in calls(parse(path), "pytest.mark.pastes") for arg in call.args}
    assert printed | OF_THE_CAUSES == pasted | NEEDS_SYSTEMD


def test_commands_are_only_made_for_advice():
    """Or a new one would have no topic. The others are the causes' commands, and the undo that a flush says early."""
    makers = [f"commands.{name}" for name in ("playbook", "recover", "module", "module_on", "undo")]
    trees = {path.name: parse(path) for path in SOURCES}
    assert {name for name, tree in trees.items() if calls(tree, *makers) and not calls(tree, "Advice")} == {"causes.py"}
    assert {name for name, tree in trees.items() if calls(tree, "Commands")} == {"publish.py", "flush.py"}
