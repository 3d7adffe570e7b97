"""The manual's commands that no scene runs: another suite does."""

import re
import subprocess
from collections.abc import Iterator

from pages import ROOT, Command, commands, read

# How the command begins; the suite that does the same in other words; and those words, which must be in it.
IN_OTHER_WORDS = {
    "cargo install --locked --path cmd/gangway": ("tests/packages/run.sh", "gangway --locked --debug --root from-git"),
    "token=$(kubectl -n gangway-hub exec": ("tests/kubernetes/charts.sh", "token create --role agent --cluster east"),
    "docker build -f deploy/Containerfile": ("tests/packages/image.sh", "build --pull-never -f deploy/Containerfile"),
    "KUBE_CACHE=~/.cache/gangway/kube cargo bench": (".ci/run", "--bench speed -- --times 0.01"),
    "python tests/bench/console.py": (".ci/run", "tests/bench/console.py"),
}


def lines_of_ci() -> set[str]:
    """As they would be typed: CI is root already, has a target folder of its own, and drops some output."""
    text = re.sub(r'"\$CARGO_TARGET_DIR(\S*)"', r"target\1", read(".ci/run"))
    lines = {line.removesuffix(" >/dev/null") for line in text.splitlines()}
    return lines | {f"sudo {line}" for line in lines}


def lines_of_guide() -> set[str]:
    """guide.sh's own pipeline says which lines it takes from the page."""
    pipeline = re.search(r"^done < <\((.*docs/operations\.md.*)\)$", read("tests/packages/guide.sh"), re.MULTILINE)
    if not pipeline or not re.search(r"^tests/packages/guide\.sh ", read(".ci/run"), re.MULTILINE):
        return set()
    return set(subprocess.check_output(["bash", "-c", f"root=$0; {pipeline[1]}", ROOT], text=True).splitlines())


def accounts(page: str) -> Iterator[tuple[Command, str]]:
    ci, guide, lines = lines_of_ci(), lines_of_guide(), read(page).splitlines()
    for command in commands(page):
        if command.words in ci:
            yield command, "run by .ci/run"
        elif page == "docs/operations.md" and lines[command.line - 1] in guide:
            yield command, "run by tests/packages/guide.sh"
        for beginning, (suite, words) in IN_OTHER_WORDS.items():
            if command.text.startswith(beginning) and words in read(suite):
                yield command, f"run in other words by {suite}"


def stale(shown: list[Command]) -> Iterator[str]:
    for beginning in IN_OTHER_WORDS:
        if sum(command.text.startswith(beginning) for command in shown) != 1:
            yield f"elsewhere.py: `{beginning}` must stand for exactly one command of the manual"
