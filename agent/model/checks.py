"""Checks for single config values. Each returns the value in its normal form, or raises ValueError with a remedy."""

import re

from . import glob, names

_SUBDOMAIN = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


def plain(text: str) -> str:
    """Checks text for a system call or the kubelet. Neither takes NUL, and the kubelet takes only UTF-8."""
    if found := re.search(r"[\0\ud800-\udfff]", text):
        what = "a NUL character" if found[0] == "\0" else f"{found[0]!a}, which is not UTF-8 text"
        raise ValueError(f"contains {what}; remove it")
    return text


def domain(text: str) -> str:
    # Kubernetes checks the name with "requests." in front, which leaves 244 of 253 characters.
    if len(text) > 244 or not _SUBDOMAIN.fullmatch(text):
        raise ValueError("expected a lower-case DNS name of at most 244 characters, such as devic.es")
    if text.endswith("kubernetes.io") or text.startswith("requests."):
        raise ValueError("Kubernetes keeps this domain for itself; use another, such as devic.es")
    return text


def resource_name(text: str) -> str:
    prefix, slash, local = text.strip().rpartition("/")
    if not names.is_legal(local):
        raise ValueError(
            f"expected 1 to {names.MAX_NAME} letters, digits, '-', '_' or '.', with a letter or digit at both ends"
        )
    return f"{domain(prefix)}/{local}" if slash else local


def pattern(text: str) -> str:
    glob.translate(plain(text))
    return text


def path_pattern(text: str) -> str:
    if not text.strip().startswith("/"):
        raise ValueError("expected an absolute path or glob, such as /dev/ttyUSB*")
    path = glob.clean(plain(text).strip())
    if path.count("/") > 64:
        raise ValueError("expected a path of at most 64 parts")
    for component in path.split("/"):
        glob.translate(component)
    return path


def one_path(text: str) -> str:
    if not text.strip().startswith("/") or glob.is_pattern(text):
        raise ValueError("expected an absolute path with no wildcard, such as /run/nvidia-mps/pipes")
    return path_pattern(text)


def permissions(text: str) -> str:
    if not re.fullmatch("[rwm]{0,3}", text.strip()):
        raise ValueError("expected some of r (read), w (write) and m (mknod), such as rw")
    return text.strip() or "mrw"


def count(number: int) -> int:
    if number > names.MAX_IDS:
        raise ValueError(f"the limit is {names.MAX_IDS:,} IDs a resource; lower it")
    return number or 1


def seconds_or_never(text: str) -> str:
    word = text.strip().lower().replace("_", "")
    if not re.fullmatch("never|[0-9]{1,9}", word):
        raise ValueError("expected a whole number of seconds, such as 60, or never")
    return word


def hex_id(text: str) -> str:
    digits = text.strip().lower().removeprefix("0x")
    if re.fullmatch("[0-9a-f]{0,4}", digits):
        return digits.zfill(4)
    decimal = re.fullmatch("[0-9]{5}", digits) and int(digits) <= 0xFFFF
    hint = f"; if this is decimal, write {int(digits):04x}" if decimal else ""
    raise ValueError(f"expected up to 4 hex digits, as lsusb prints them{hint}")


def hex_id_pattern(text: str) -> str:
    return pattern(text.lower()) if glob.is_pattern(text) else hex_id(text)


def interface(text: str) -> str:
    if glob.is_pattern(text):
        return pattern(text.lower())
    if not re.fullmatch("[0-9a-fA-F]{1,2}", text):
        raise ValueError("expected a USB interface number in hex, such as 01")
    return text.lower().zfill(2)


def attribute_names(attributes: dict[str, str]) -> dict[str, str]:
    for name in attributes:
        if not name.isprintable() or len(name) > 255 or {"", ".", ".."} & set(name.split("/")):
            raise ValueError(f"expected the name of a sysfs attribute, such as product, in place of {name[:80]!r}")
    return attributes


def property_names(properties: dict[str, str]) -> dict[str, str]:
    for name in properties:
        if not name or not name.isprintable():
            raise ValueError(f"expected the name of a udev property, such as ID_MODEL, in place of {name[:80]!r}")
    return properties


def labels(wanted: dict[str, str]) -> dict[str, str]:
    """A label that Kubernetes refuses is on no Node, so the entry would fit none, in silence."""
    for key, value in wanted.items():
        prefix, slash, local = key.rpartition("/")
        if not names.is_legal(local) or (slash and not _SUBDOMAIN.fullmatch(prefix)):
            raise ValueError(f"expected a label's key, such as kubernetes.io/arch, in place of {key[:80]!r}")
        if value and not names.is_legal(value):
            raise ValueError(f"expected the exact value of the label {key}, such as arm64, in place of {value[:80]!r}")
    return wanted


def command(words: tuple[str, ...]) -> tuple[str, ...]:
    if words and not words[0].strip():
        raise ValueError("the first item is empty; it names the program, such as /usr/local/bin/probe")
    return words


def variable_names(env: dict[str, str]) -> dict[str, str]:
    for name in env:
        if not re.fullmatch("[A-Za-z_][A-Za-z0-9_.-]*", name):
            raise ValueError(f"expected a variable name of letters, digits and '_' in place of {name!r}")
    return env


def address(text: str) -> str:
    if text and not (re.fullmatch(r"(\[.+\]|[^:]*):[0-9]{1,5}", text) and int(text.rpartition(":")[2]) <= 0xFFFF):
        raise ValueError('expected HOST:PORT or :PORT, such as :8080, or "" for no HTTP')
    return text
