"""A device's properties as `udevadm info` lists them, and the forms in which a match may give them."""

from collections.abc import Iterable, Sequence

# The kernel tells these, so they are known where udev's database is not.
_FROM_KERNEL = ("DEVNAME", "DEVPATH", "DEVTYPE", "DRIVER", "IFINDEX", "INTERFACE", "MAJOR", "MINOR", "SUBSYSTEM")


def in_record(lines: Sequence[str]) -> dict[str, str]:
    """The lines are a file of udev's database, which has what udev works out under letters of their own."""

    def values(letter: str) -> list[str]:
        return [line[2:] for line in lines if line.startswith(f"{letter}:")]

    worked_out = {
        "DEVLINKS": " ".join(f"/dev/{name}" for name in values("S")),
        "USEC_INITIALIZED": "".join(values("I")[:1]),
        "TAGS": _tags(values("G")),
        "CURRENT_TAGS": _tags(values("Q")),
    }
    stored = {key: value for key, _, value in (line.partition("=") for line in values("E"))}
    return stored | {key: text for key, text in worked_out.items() if text}


def forms(name: str, value: str) -> list[str]:
    """Returns all that a pattern may fit. The first is the value itself."""
    found = [value, in_order(name, value)]
    if name == "DEVNAME":
        # As the kernel has it.
        found.append(value.removeprefix("/dev/"))
    elif name == "DEVLINKS":
        found += value.split(" ")
    elif name in ("TAGS", "CURRENT_TAGS"):
        found += (form for tag in value.strip(":").split(":") for form in (tag, _tags([tag])))
    # udev writes a blank as \x20, and in a pattern that was copied from it the backslash only escapes the x.
    return list(dict.fromkeys([*found, *(form.replace("\\", "") for form in found)]))


def in_order(name: str, text: str) -> str:
    """udev lists links and tags in an order that differs from run to run. A glob is left as it is."""
    if any(sign in text for sign in "*?["):
        return text
    if name == "DEVLINKS":
        return " ".join(sorted(text.split(" ")))
    if name in ("TAGS", "CURRENT_TAGS") and text.startswith(":"):
        return _tags(sorted(text.strip(":").split(":")))
    return text


def needs_udev(names: Iterable[str]) -> bool:
    return any(name not in _FROM_KERNEL for name in names)


def _tags(tags: Sequence[str]) -> str:
    return f":{':'.join(tags)}:" if tags else ""
