"""Globs in which only `*` is special, because resource addresses are full of `[`, `]` and `?`."""


def matches(glob: str, text: str) -> bool:
    first, *others = glob.split("*")
    if not others:
        return glob == text
    last = others.pop()
    position, end = len(first), len(text) - len(last)
    if position > end or not text.startswith(first) or not text.endswith(last):
        return False
    for part in others:
        position = text.find(part, position, end)
        if position < 0:
            return False
        position += len(part)
    return True


def split_list(text: str) -> list[str]:
    """The globs of a scope such as `prod, staging-*`."""
    return [glob for glob in map(str.strip, text.split(",")) if glob]


def matches_list(patterns: str, text: str) -> bool:
    return patterns == "*" or any(matches(glob, text) for glob in split_list(patterns))


def overlap(first: str, second: str) -> bool:
    """Whether some text matches both."""
    if "*" not in first or "*" not in second:
        return matches(first, second) or matches(second, first)
    starts = sorted((glob.partition("*")[0] for glob in (first, second)), key=len)
    ends = sorted((glob.rpartition("*")[2] for glob in (first, second)), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])
