"""Answers with 1 KiB, through ASGI with no framework."""
from collections.abc import Awaitable, Callable


async def app(scope: dict[str, object], receive: object,
              send: Callable[[dict[str, object]], Awaitable[None]]) -> None:
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"0123456789abcdef" * 64})
