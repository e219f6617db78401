"""Plain text for a terminal."""


def table(*rows: tuple[object, ...]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(f"{cell!s:{w}}" for cell, w in zip(row, widths, strict=True)).rstrip() for row in rows)


def hardware(seen: dict[str, str]) -> str:
    words = [":".join(filter(None, (seen.get("vendor"), seen.get("product")))), seen.get("productName")]
    words += [f"{key} {seen[key]}" for key in ("serial", "port", "driver") if key in seen]
    return ", ".join(filter(None, words))
