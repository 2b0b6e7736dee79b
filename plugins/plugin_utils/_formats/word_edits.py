"""Applies a patch to flags that are words in environment and unit files."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._common.errors import CpuManagerError
from .._kubelet.flags import FLAG_OF_FIELD, flag_values, settings_from_flags
from .flag_list import flag_edits
from .patches import unmet
from .text import FALSE_SPACE, Splice, apply_splices, false_space_cause, line_number, malformed, not_editable
from .words import Assignment, Char, Word, split_words, text_of

Texts = dict[str, str]  # By path.

_MEANS_ITSELF = re.compile(r"[A-Za-z0-9_=,.:/+@-]*")
_CONTINUATIONS = re.compile(r"(\\\r?\n)*")


def patch_words(
    texts: Texts,
    patch: Mapping[str, Any],
    read: Callable[[Texts], list[Word]],
    add: Callable[[Texts, list[str]], Texts],
) -> Texts:
    """`read` gives the arguments that the files make; `add` writes new flags. Both results are read again."""
    words = read(texts)
    args = [word.text for word in words]
    _check_spaces(texts, words)
    edits = flag_edits(args, patch)
    kept = edits.kept(args)
    for field, value in unmet(settings_from_flags(args), patch).items():
        _check_plain(field, value)
    edited = texts
    if edits.changed:
        edited = _change_words(texts, words, edits.changed)
        if _read_again(read, edited) != kept:
            cause = "this flag cannot be changed without changing another argument"
            raise _refusal(texts, words[min(edits.changed)].written[0], cause)
    if edits.added:
        before, edited = edited, add(edited, edits.added)
        result = _read_again(read, edited)
        if result is None or not _only_gained(kept, result, edits.added) or unmet(settings_from_flags(result), patch):
            path = next((path for path in edited if edited[path] != before.get(path)), next(iter(edited)))
            cause = "new flags would not reach the kubelet as written; look for an open quote or a flag without a value"
            raise not_editable(path, None, cause)
    return edited


def append_words(texts: Texts, last: Word, flags: Sequence[str]) -> Texts:
    """Write `flags` after `last`, one to a line if `last` starts a line."""
    end = last.written[-1]
    text = texts[end.path]
    space = " "
    if last.space_before and _one_span(texts, (*last.space_before, last.written[0])):
        space_before = text[last.space_before[0].start : last.written[0].start]
        space = space_before if "\n" in space_before else " "
    addition = "".join(space + flag for flag in flags)
    return {**texts, end.path: apply_splices(text, [Splice(end.end, end.end, addition)])}


def extend_variable(
    texts: Texts, assignment: Assignment | None, flags: Sequence[str], assign: Callable[[str], Texts]
) -> Texts:
    """Add `flags` in place if the quoting allows it; otherwise `assign` writes the whole value."""
    words = split_words(assignment.value) if assignment else []
    if assignment and assignment.swallows_comment:
        raise not_editable(
            assignment.path,
            line_number(texts[assignment.path], assignment.start),
            f"systemd reads the comment after {assignment.name} as part of its value",
            "Move the comment to a line of its own and run again.",
        )
    if assignment and words and assignment.takes_spaces:
        return append_words(texts, words[-1], flags)
    old = text_of(assignment.value).strip() if assignment else ""
    return assign(" ".join([old, *flags]).lstrip())


def _change_words(texts: Texts, words: Sequence[Word], changed: Mapping[int, str | None]) -> Texts:
    splices: dict[str, set[Splice]] = {path: set() for path in texts}
    deleted: set[Char] = set()
    for index, new in sorted(changed.items()):
        word = words[index]
        if new is None:
            doomed = _with_its_space(texts, word, deleted)
            deleted.update(doomed)
            found = _deletions(texts, doomed)
        else:
            found = _replacement(word, new)
        for path, splice in found:
            splices[path].add(splice)
    return {path: apply_splices(text, splices[path]) for path, text in texts.items()}


def _with_its_space(texts: Texts, word: Word, deleted: set[Char]) -> tuple[Char, ...]:
    before, after = word.space_before, word.space_after
    if before and before[0] not in deleted and _one_span(texts, (*before, word.written[0])):
        return (*before, *word.written)
    if after and _one_span(texts, (word.written[-1], *after)):
        return (*word.written, *after)
    return word.written


def _deletions(texts: Texts, chars: Sequence[Char]) -> list[tuple[str, Splice]]:
    if _one_span(texts, chars):
        return [(chars[0].path, Splice(chars[0].start, chars[-1].end))]
    return [(char.path, Splice(char.start, char.end)) for char in chars]


def _replacement(word: Word, new: str) -> list[tuple[str, Splice]]:
    """Only the characters that differ are touched, so quotes and escapes around them stay."""
    old = word.text
    same_start = len(os.path.commonprefix([old, new]))
    same_end = len(os.path.commonprefix([old[same_start:][::-1], new[same_start:][::-1]]))
    doomed = word.chars[same_start : len(old) - same_end]
    inserted = new[same_start : len(new) - same_end]
    if doomed or not same_start:
        beside = (doomed or word.chars or word.written)[0]
        offset = beside.start
    else:
        beside = word.chars[same_start - 1]
        offset = beside.end
    splices = [(char.path, Splice(char.start, char.end)) for char in doomed]
    return [(beside.path, Splice(offset, offset, inserted)), *splices]


def _one_span(texts: Texts, chars: Sequence[Char]) -> bool:
    """Are these side by side in one file, but for continued lines?"""
    return all(
        left.path == right.path
        and left.end <= right.start
        and _CONTINUATIONS.fullmatch(texts[left.path], left.end, right.start)
        for left, right in zip(chars, chars[1:], strict=False)
    )


def _check_spaces(texts: Texts, words: Sequence[Word]) -> None:
    """One of our flags that is glued to its neighbour would be missed, and stay to stop the kubelet."""
    for word in words:
        space = FALSE_SPACE.search(word.text)
        if space and any(f"--{flag}" in word.text for flag in FLAG_OF_FIELD.values()):
            char = word.chars[space.start()]
            raise malformed(char.path, line_number(texts[char.path], char.start), false_space_cause(char.text))


def _check_plain(field: str, value: Any) -> None:
    if not all(map(_MEANS_ITSELF.fullmatch, flag_values(field, value))):
        raise CpuManagerError(
            f"The value for {field} has a character that systemd or a shell would interpret.",
            "Use only letters, digits and _=,.:/+@- in it.",
        )


def _read_again(read: Callable[[Texts], list[Word]], texts: Texts) -> list[str] | None:
    try:
        return [word.text for word in read(texts)]
    except CpuManagerError:
        return None


def _only_gained(before: list[str], after: list[str], added: list[str]) -> bool:
    starts = (index for index, argument in enumerate(after) if argument == added[0])
    return any(after == before[:index] + added + before[index:] for index in starts)


def _refusal(texts: Texts, char: Char, cause: str) -> CpuManagerError:
    return not_editable(char.path, line_number(texts[char.path], char.start), cause)
