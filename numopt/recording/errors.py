"""Why a function has no recording."""


class NotRecordable(Exception):
    """A function cannot be recorded. The message names the operation and the line of its code.

    Attributes
    ----------
    value : object
        What the function returned to `record`, so that the call is not lost. None if there was
        no call, or if the stand-ins may have changed its result.
    """

    value: object = None


class OtherBranch(NotRecordable):
    """At this point the function takes another path than the one that was recorded."""

    def __str__(self) -> str:
        return f"the branch at {self.args[0]} goes another way than it did in the recording"
