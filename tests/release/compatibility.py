"""Which differences between two printouts of `surface.py` could break a program written against the first."""

from inspect import Parameter, signature

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
NAMED = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
WIDENINGS = {("read-only", "attribute")}


def breaks(released_lines, current_lines):
    released, current = (dict(line.split(": ", 1) for line in lines) for lines in (released_lines, current_lines))
    found = []
    for name, was in released.items():
        if name in current:
            found += [f"{name}: {change}" for change in _changes(was, current[name])]
        elif was != "required":
            found.append(f"{name}: is gone")
    for name in current.keys() - released.keys():
        # `agui serve --flag given` is of `agui serve`, and `Store.get in a subclass` of `Store`.
        owner = name.rsplit(" ", 2)[0] if name.endswith(" given") else name.rpartition(".")[0]
        if current[name] == "required" and owner in released:
            found.append(f"{name}: is now required")
    return found


def _changes(was, now):
    (old_kind, _, old), (new_kind, _, new) = was.partition("("), now.partition("(")
    if old_kind != new_kind and (old_kind, new_kind) not in WIDENINGS:
        yield f"was {old_kind}, is {new_kind}"
    elif old:
        yield from _argument_changes(_parameters(old), _parameters(new or ")"))


def _parameters(text):
    return list(signature(eval(f"lambda {text.removesuffix(')')}: None")).parameters.values())


def _argument_changes(old, new):
    unmatched = {item.name: item for item in new if item.kind not in VARIADIC}
    positional = [item for item in new if item.kind in POSITIONAL]
    for position, item in enumerate(old):
        if item.kind in VARIADIC:
            shifted = item.kind is Parameter.VAR_POSITIONAL and len(positional) > position
            if shifted or all(other.kind is not item.kind for other in new):
                yield f"no longer takes {item}"
            continue
        by_position = positional[position] if position < len(positional) else None
        by_name = next((other for other in new if other.name == item.name and other.kind in NAMED), None)
        match = by_name if item.kind in NAMED else by_position
        if match is None or (item.kind in POSITIONAL and match is not by_position):
            yield f"{item.name} can no longer be passed as it was"
        elif item.default is not item.empty and match.default is item.empty:
            yield f"{item.name} lost its default"
        elif item.default not in (item.empty, ...) and repr(match.default) != repr(item.default):
            yield f"the default of {item.name} was {item.default!r}, is {match.default!r}"
        unmatched.pop((match or item).name, None)
    yield from (f"{item.name} is new and has no default" for item in unmatched.values() if item.default is item.empty)
