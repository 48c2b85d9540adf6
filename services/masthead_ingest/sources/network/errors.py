"""Connection errors. Their messages never quote the URL or the server's response, which may hold secrets."""


class StreamConnectionError(Exception):
    def __init__(self, cause: str, resolution: str = "") -> None:
        """An error with a `resolution` is permanent, and ends a run that has not received a frame yet."""
        super().__init__(cause)
        self.resolution = resolution


TIMED_OUT = "the source does not answer"
CLOSED = "the source closed the connection"
NOT_FOUND = "the server has no such stream"
UNAUTHORIZED = "the server refused the login", "Check the user name and password"
