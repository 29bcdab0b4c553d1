"""A page, an event stream and a WebSocket, without a framework."""
import asyncio
import json
from typing import Any, Awaitable, Callable

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


async def respond(send: Send, status: int, content_type: bytes, text: str) -> None:
    headers = [(b"content-type", content_type)]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": text.encode()})


async def wait_for_disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def events(receive: Receive, send: Send) -> None:
    headers = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    gone = asyncio.create_task(wait_for_disconnect(receive))
    tick = 0
    while not gone.done():
        await send({"type": "http.response.body", "body": b"data: %d\n\n" % tick, "more_body": True})
        await asyncio.wait([gone], timeout=0.5)
        tick += 1


async def echo(receive: Receive, send: Send) -> None:
    while (message := await receive())["type"] != "websocket.disconnect":
        kind = "websocket.accept" if message["type"] == "websocket.connect" else "websocket.send"
        await send({**message, "type": kind})


async def app(scope: Message, receive: Receive, send: Send) -> None:
    if scope["type"] == "lifespan":
        return
    if scope["type"] == "websocket":
        await echo(receive, send)
    elif scope["path"] == "/":
        await respond(send, 200, b"text/plain", "Hello from ASGI\n")
    elif scope["path"] == "/client":
        client = {"address": scope["client"] and scope["client"][0], "scheme": scope["scheme"]}
        await respond(send, 200, b"application/json", json.dumps(client))
    elif scope["path"] == "/events":
        await events(receive, send)
    else:
        await respond(send, 404, b"text/plain", "No such page\n")
