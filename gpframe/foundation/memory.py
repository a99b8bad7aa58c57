"""Refuse work that cannot fit, before anything is allocated."""

ALWAYS_FITS = 2**27  # bytes; below this the operating system is not asked


def free_bytes() -> int:
    import psutil

    return int(psutil.virtual_memory().available)


def require_memory(numbers: float, what: str, cure: str, free: int | None = None) -> None:
    """Raise MemoryError unless `numbers` float64 values fit in the memory that is free."""
    needed = 8 * numbers
    if needed <= ALWAYS_FITS and free is None:
        return
    free = free_bytes() if free is None else free
    if needed > free:
        raise MemoryError(
            f"{what} needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB is free. {cure}"
        )
