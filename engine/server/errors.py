"""Errors in the shape that OpenAI's clients read."""

from typing import Any

from starlette.responses import JSONResponse

from engine.errors import EngineError, TooLongError


class ApiError(Exception):
    def __init__(self, status: int, message: str, *, code: str | None = None, param: str | None = None):
        super().__init__(message)
        self.status, self._code, self._param = status, code, param

    @classmethod
    def of(cls, error: EngineError, status: int) -> "ApiError":
        if isinstance(error, TooLongError):
            return cls(400, str(error), code="context_length_exceeded")
        return cls(status, str(error))

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        # It may quote the request, whose JSON can spell half of a surrogate pair.
        message = str(self).encode(errors="backslashreplace").decode()
        return {"error": {"message": message, "type": kind, "param": self._param, "code": self._code}}

    def response(self) -> JSONResponse:
        headers = {"WWW-Authenticate": "Bearer"} if self.status == 401 else None
        return JSONResponse(self.body(), self.status, headers)
