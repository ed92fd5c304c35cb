"""Text output of search results and comparisons."""

from collections.abc import Sequence

import ghfr
from ghfr.cli.output import format_notice_rows, print_notices, print_table


def print_search_result(result: ghfr.Result, notices: Sequence[str]) -> None:
    """Print the probes and settings of `result`, then `notices`, then the candidate list."""
    setting_rows = [("Probe", probe.title) for probe in result.probes]
    if result.ignored:
        setting_rows.append(("Ignored", ", ".join(result.ignored)))
    if result.filter:
        setting_rows.append(("Filter", str(result.filter)))
    print_table((), [*setting_rows, *format_notice_rows(notices)])
    _print_candidates(result.candidates)
    print()


def print_comparison(comparison: ghfr.Comparison) -> None:
    """Print the score and notices of `comparison`, and its score map with one character per patch."""
    channel_scores = ", ".join(f"{channel} {score:+.4f}" for channel, score in comparison.channels.items())
    print(f"score {comparison.score:.4f} ({channel_scores})")
    print_notices(comparison.notices)
    step = comparison.full_scale / 10
    print(f"\nEach patch's contribution to the score, in steps of {step:g}: - is negative, and 0 to 9 are positive:")
    for row in (comparison.map / step).clip(-1, 9):
        print(" ".join(map(_format_map_level, row)))


def _print_candidates(candidates: Sequence[ghfr.Candidate]) -> None:
    columns: list[tuple[str, Sequence[object]]] = [
        ("rank", [candidate.rank for candidate in candidates]),
        ("subject", [candidate.subject for candidate in candidates]),
        (" score", [f"{candidate.score: .4f}" for candidate in candidates]),
        ("chance", [candidate.chance_text for candidate in candidates]),
    ]
    channels = candidates[0].channels if candidates else {}
    if len(channels.keys() - {"correction"}) > 1:
        for channel in channels:
            columns.append((channel, [f"{candidate.channels[channel]:+.2f}" for candidate in candidates]))
    columns.append(("image", [candidate.image for candidate in candidates]))
    optional_columns = [
        ("no value for", [candidate.missing for candidate in candidates]),
        ("also enrolled as", [candidate.other_subjects for candidate in candidates]),
    ]
    columns += [(title, cells) for title, cells in optional_columns if any(cells)]
    print_table([title for title, _ in columns], zip(*(cells for _, cells in columns), strict=True))


def _format_map_level(level: float) -> str:
    if level >= 0:
        return str(int(level))
    return "-" if level < 0 else " "  # an ignored patch is NaN
