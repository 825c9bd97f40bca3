"""The options `files` and `ignore_files`: shell-style patterns for names in and below a journal's directory."""

from __future__ import annotations

from collections.abc import Sequence
from fnmatch import fnmatchcase

from ..._common.errors import RecoveryError
from .names import AUDIT, BOOKMARK, FAILURES, QUARANTINE, STRANGER, first_name

DEFAULT_FILES = ("*.jsonl",)
_ANY_DEPTH = "**"


class Pattern:
    """`*` stays within one directory, and `**` stands for any number of directories."""

    def __init__(self, text: str) -> None:
        *self._folders, self._name = (step for step in text.split("/") if step != ".")
        if self._name == _ANY_DEPTH:
            self._folders, self._name = [*self._folders, _ANY_DEPTH], "*"
        wild = [index for index, step in enumerate(self._folders) if "*" in step]
        self.named_folder = "".join(f"{step}/" for step in self._folders[: wild[0] if wild else None])
        self.names_files = not self._name.startswith("*")
        self.is_nested = bool(self._folders)

    def matches(self, origin: str) -> bool:
        *folders, name = origin.split("/")
        if name.startswith(".") and not (name.endswith(".jsonl") or self._name.startswith(".")):
            return False  # As in a shell. These are drafts that a writer has yet to rename.
        return _leads_to(self._folders, folders) and (_fits(name, self._name) or _fits(first_name(name), self._name))

    def enters(self, folder: str) -> bool:
        """Whether it can match anything in or below that subdirectory."""
        steps = folder.split("/")
        return any(_leads_to(self._folders[: count + 1], steps) for count in range(len(self._folders)))


class FilePatterns:
    def __init__(self, files: Sequence[str] | None = None, ignore_files: Sequence[str] | None = None) -> None:
        texts = _checked("files", DEFAULT_FILES if files is None else files)
        for text in texts:
            if {"", ".."} & set(text.split("/")) or text.rpartition("/")[2] == ".":
                raise RecoveryError(
                    f"files: {text!r} names no file in or below the journal's directory. Give a pattern such as "
                    "'*.jsonl' or '**/*.jsonl', and list any other directory as a journal of its own."
                )
        self._files = [Pattern(text) for text in texts]
        self._nested = [pattern for pattern in self._files if pattern.is_nested]
        ignored = _checked("ignore_files", ignore_files or ())
        # Here `*` takes in subdirectories too, and `**/` may stand for none.
        self._ignored = {*ignored, *(text.replace(f"{_ANY_DEPTH}/", "") for text in ignored)}

    def matching(self, origin: str) -> list[Pattern]:
        """The patterns of `files` that select it. None does if it is ignored, or is one of our own notes."""
        name = origin.rpartition("/")[2]
        if name.startswith(".") and not name.endswith(".jsonl") and _is_our_note(name):
            return []
        return [] if self.ignores(origin) else [pattern for pattern in self._files if pattern.matches(origin)]

    def selects(self, origin: str) -> bool:
        return bool(self.matching(origin))

    def ignores(self, origin: str) -> bool:
        return any(_fits(origin, text) or _fits(first_name(origin), text) for text in self._ignored)

    def enters(self, folder: str) -> bool:
        """Whether files in or below that subdirectory can be selected."""
        if not self._nested or folder.rpartition("/")[2] in (QUARANTINE, "lost+found"):
            return False
        ignored = self.ignores(folder) or self.ignores(f"{folder}/")
        return not ignored and any(pattern.enters(folder) for pattern in self._nested)


def _checked(option: str, patterns: Sequence[str]) -> list[str]:
    if isinstance(patterns, str) or not all(isinstance(pattern, str) and pattern.strip() for pattern in patterns):
        raise RecoveryError(f"{option} must be a list of patterns such as '*.jsonl.*', none of them empty.")
    return [pattern.strip().removeprefix("./").rstrip("/") for pattern in patterns]


def _is_our_note(name: str) -> bool:
    draft = name.endswith(".writing") or ".new-" in name
    return draft or name in (AUDIT, FAILURES, BOOKMARK) or name.startswith(STRANGER)


def _fits(name: str, pattern: str) -> bool:
    # Equality first, so that a name with brackets in it matches itself.
    return name == pattern or fnmatchcase(name, pattern)


def _leads_to(wanted: Sequence[str], folders: Sequence[str]) -> bool:
    """A wildcard takes no hidden directory."""
    if not wanted:
        return not folders
    visible = bool(folders) and (not folders[0].startswith(".") or wanted[0].startswith("."))
    if wanted[0] == _ANY_DEPTH:
        return _leads_to(wanted[1:], folders) or (visible and _leads_to(wanted, folders[1:]))
    return visible and _fits(folders[0], wanted[0]) and _leads_to(wanted[1:], folders[1:])


DEFAULT_PATTERNS = FilePatterns()
