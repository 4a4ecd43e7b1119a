"""Times in a video, as people read them."""


def clock(seconds: float) -> str:
    """Such as 0:07.5 or 1:02:07.5."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02d}" if hours else str(minutes)) + f":{tenths / 10:04.1f}"
