class LabError(Exception):
    """The lab cannot do what was asked. The message says what is missing or what failed."""
