"""The one exception that clients raise, and its exit status."""

_REFUSALS = ("INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED")


class MemfoldError(Exception):
    def __init__(self, message: str, code: str = "UNAVAILABLE") -> None:
        super().__init__(message)
        # The name of a gRPC status code.
        self.code = code

    @property
    def exit_status(self) -> int:
        return 2 if self.code in _REFUSALS else 1
