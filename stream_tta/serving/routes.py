"""The HTTP interface. Its OpenAPI description is made from these functions."""

import asyncio
import secrets
import uuid
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import Annotated, Any, NoReturn

import limits
import pydantic_core
from fastapi import Depends, FastAPI, Header, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from stream_tta.errors import UsageError, reworded
from stream_tta.prediction import Prediction
from stream_tta.record import MAX_NAME_LENGTH
from stream_tta.serving.desk import BehindError, Desk, Outcome
from stream_tta.settings.serving import ServeSettings
from stream_tta.transport.frames import REGION, digest_of
from stream_tta.transport.log import LogError, Outgoing, RecordTooLargeError, Topic
from stream_tta.transport.records import Command, Frame

MAX_BODY_BYTES = 10 * 2**20
"""In Base64 too, it fits a record."""
_TRACING = ("traceparent", "tracestate")
_REFUSALS = {
    401: "The token is missing or wrong.",
    403: "A web page has sent the request, and the server has no token.",
    404: "There is no such sensor.",
    408: "The body did not arrive in time.",
    409: "The id is that of another image, or its answer is no longer known.",
    413: "The image is too large.",
    415: "The body is a form.",
    422: "A parameter or the image cannot be used, or the partition has no room for the sensor.",
    429: "There are too many requests. Try again.",
    503: "The worker is behind, or not there. Try again, with the same id.",
}
_LATER = {"Retry-After": "1"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _LATER, 503: _LATER}
_STATUS_OF_REASON = {"unknown sensor": 404, "reused id": 409}
_IMAGE_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}

_Sensor = Annotated[str, Path(min_length=1, max_length=MAX_NAME_LENGTH)]
_LENGTH: dict[str, Any] = {"min_length": 1, "max_length": MAX_NAME_LENGTH}
_Id = Annotated[str | None, Query(description="Sent again, it gets the same answer.", **_LENGTH)]
_Key = Annotated[str | None, Header(description="The id, as a header.", **_LENGTH)]
_Time = Annotated[int | None, Query(description="Milliseconds since 1970.", ge=0, le=2**53)]
_Region = Annotated[
    str | None, Query(description="Left, top, width and height, in pixels.", pattern=f"^{REGION}$")
]


class Refusal(BaseModel):
    detail: str


def refuse(status: int, detail: str) -> NoReturn:
    raise HTTPException(status, detail, _HEADERS.get(status))


def make_app(desk: Desk, settings: ServeSettings) -> FastAPI:
    app = FastAPI(title="stream-tta", version=version("stream-tta"), docs_url=None, redoc_url=None)
    app.exception_handler(RequestValidationError)(_name_the_parameter)
    shared: dict[str, Any] = {
        "dependencies": _guards(settings),
        "responses": {n: {"model": Refusal, "description": text} for n, text in _REFUSALS.items()},
    }

    async def ask(request: Request, sensor: str, value: bytes, identity: bytes) -> Outcome:
        if len(key := sensor.encode()) > MAX_NAME_LENGTH:
            refuse(422, f"A sensor's name has at most {MAX_NAME_LENGTH} bytes.")
        traces = [(name, own.encode()) for name, own in _traces(request).items()]
        record = Outgoing(Topic.FRAMES, key, value, None, traces)
        try:
            async with asyncio.timeout(settings.answer_timeout):
                sent = await asyncio.to_thread(desk.submit, record, identity)
                outcome = await asyncio.wrap_future(sent)
        except TimeoutError:
            refuse(503, f"No answer came in {settings.answer_timeout:g} s. Is a worker running?")
        except (BehindError, LogError) as error:
            refuse(503, f"It cannot be taken now: {error}.")
        except UsageError as error:
            refuse(413 if isinstance(error, RecordTooLargeError) else 503, str(error))
        if reason := outcome.get("reason"):
            status = _STATUS_OF_REASON.get(reason.partition(":")[0], 422)
            refuse(status, reason if reason.endswith((".", "?")) else f"{reason}.")
        return outcome

    @app.post(
        "/sensors/{sensor:path}/frames",
        response_model=Prediction,
        openapi_extra={"requestBody": _IMAGE_BODY},
        **shared,
    )
    async def answer(
        request: Request,
        sensor: _Sensor,
        id: _Id = None,
        idempotency_key: _Key = None,
        time: _Time = None,
        region: _Region = None,
    ) -> Response:
        """Answer an image file, and let the sensor's model learn from it."""
        frame = Frame(
            id=id or idempotency_key or uuid.uuid4().hex,
            time=time,
            image=await _read_body(request, settings.answer_timeout),
            region=list(map(float, region.split(","))) if region else None,
            once=True,
        )
        identity = digest_of(frame) + f"{frame.id}".encode()
        outcome = await ask(request, sensor, frame.pack(), identity)
        if (prediction := outcome.get("prediction", outcome)) is None:
            refuse(409, "It was answered by a bundle that is gone. The predictions topic has that.")
        content = pydantic_core.to_json(prediction, inf_nan_mode="null")
        return Response(content, headers=_traces(request), media_type="application/json")

    @app.delete("/sensors/{sensor:path}", status_code=204, **shared)
    async def retire(request: Request, sensor: _Sensor) -> None:
        """Delete the sensor's model, and free its place."""
        await ask(request, sensor, Command(action="retire").pack(), uuid.uuid4().bytes)

    @app.get("/healthz")
    async def health() -> str:
        """It needs no token."""
        return "ok"

    return app


def _guards(settings: ServeSettings) -> list[Any]:
    token, bearer = (
        settings.token and settings.token.get_secret_value(),
        HTTPBearer(auto_error=False),
    )
    limiter = limits.strategies.MovingWindowRateLimiter(limits.storage.MemoryStorage())
    rate, places = (
        limits.RateLimitItemPerSecond(settings.max_rate),
        asyncio.Semaphore(settings.max_waiting),
    )

    async def has_token(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(bearer)],
    ) -> None:
        if not (
            given and token and secrets.compare_digest(given.credentials.encode(), token.encode())
        ):
            refuse(401, "Give the header 'Authorization: Bearer TOKEN'.")

    async def is_no_web_page(request: Request) -> None:
        """Any site that the user visits could otherwise teach the models."""
        if "origin" in request.headers:
            refuse(403, "A browser may post only to a server that has a --token.")

    async def has_room() -> AsyncIterator[None]:
        if not limiter.hit(rate):
            refuse(429, f"Over {settings.max_rate} requests came in a second.")
        if places.locked():
            refuse(503, f"{settings.max_waiting} requests are waiting for their answers.")
        async with places:
            yield

    return [Depends(has_token if token else is_no_web_page), Depends(has_room, scope="function")]


async def _read_body(request: Request, patience: float) -> bytes:
    if request.headers.get("content-type", "").startswith("multipart/"):
        refuse(415, "Send the image file itself as the body, as 'curl --data-binary @FILE' does.")
    body = bytearray()
    try:
        async with asyncio.timeout(patience):
            async for part in request.stream():
                body += part
                if len(body) > MAX_BODY_BYTES:
                    refuse(413, f"An image may have {MAX_BODY_BYTES >> 20} MiB.")
    except (TimeoutError, ClientDisconnect):
        refuse(408, f"The body did not arrive whole in {patience:g} s.")
    return bytes(body) or refuse(422, "The body is empty. Send an image file as the body.")


def _traces(request: Request) -> dict[str, str]:
    return {name: request.headers[name] for name in _TRACING if name in request.headers}


def _name_the_parameter(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    cause = "give X,Y,W,H" if first["loc"][-1] == "region" else reworded(first["msg"])
    return JSONResponse({"detail": f"Cannot use the {first['loc'][-1]}: {cause}."}, 422)
