"""Formatting measurements, and printing them as Markdown tables."""


def print_row(*cells):
    """Print `cells` as one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    """Print `cells` as the header of a Markdown table, with its delimiter row."""
    print_row(*cells)
    print("|---" * len(cells) + "|", flush=True)


def format_duration(seconds):
    """Return `seconds` in s from 1 s up, and otherwise in ms."""
    if seconds >= 1:
        return f"{seconds:.1f} s"
    decimals = 0 if seconds >= 0.02 else 1
    return f"{seconds * 1000:.{decimals}f} ms"


def format_gigabytes(byte_count):
    """Return `byte_count` in decimal GB."""
    return f"{byte_count / 1e9:.2f} GB"


def format_speedup(seconds, baseline_seconds):
    """Return how many times faster or slower `seconds` is than `baseline_seconds`."""
    if seconds <= baseline_seconds:
        return f"{baseline_seconds / seconds:.1f}× faster"
    return f"{seconds / baseline_seconds:.1f}× slower"
