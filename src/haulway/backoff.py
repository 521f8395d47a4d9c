"""How long to wait before trying again."""


def back_off_s(failures: int, first_s: float, longest_s: float) -> float:
    """`first_s` after no earlier failure, and twice as long after each."""
    return min(first_s * 2.0 ** min(failures, 64), longest_s)
