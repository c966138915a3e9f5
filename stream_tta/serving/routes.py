"""The HTTP interface. Its OpenAPI description is made from these functions."""

import asyncio
import secrets
import uuid
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from importlib.metadata import version
from time import monotonic
from typing import Annotated, Any, NoReturn
from urllib.parse import unquote_to_bytes

import pydantic_core
from fastapi import Depends, FastAPI, Header, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from pydantic import BaseModel
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from stream_tta.errors import UsageError, brief, reworded
from stream_tta.prediction import Prediction
from stream_tta.record import MAX_NAME_LENGTH
from stream_tta.serving.desk import BehindError, Desk, Outcome, Workers
from stream_tta.serving.metrics import Counting
from stream_tta.settings.serving import ServeSettings
from stream_tta.transport.frames import REGION, digest_of
from stream_tta.transport.log import LogError, Outgoing, RecordTooLargeError, Topic
from stream_tta.transport.records import Command, Frame

MAX_BODY_BYTES = 10 * 2**20
"""In Base64 too, it fits a record."""
_TOO_LARGE = f"An image may have {MAX_BODY_BYTES >> 20} MiB."
_FORM_BYTES = 2**16
"""That a form may have beside its image."""
_TRACING = ("traceparent", "tracestate")
_REFUSALS = {
    401: "The token is missing or wrong.",
    403: "A web page has sent the request, and the server has no token.",
    404: "There is no such sensor.",
    408: "The body did not arrive in time.",
    409: "The id is that of another image, or its answer is no longer known.",
    413: "The image is too large.",
    422: "A parameter or the image cannot be used, or the partition has no room for the sensor.",
    429: "There are too many requests. Try again.",
    503: "The worker is behind, or not there. Try again, with the same id.",
}
_LATER = {"Retry-After": "1"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _LATER, 503: _LATER}
_STATUS_OF_REASON = {"unknown sensor": 404, "reused id": 409}
_FILE = {"type": "string", "format": "binary"}
_IMAGE_BODY = {
    "required": True,
    "content": {
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}}},
    },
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


def make_app(desk: Desk, workers: Workers, settings: ServeSettings) -> FastAPI:
    app = FastAPI(title="stream-tta", version=version("stream-tta"), docs_url=None, redoc_url=None)
    app.exception_handler(RequestValidationError)(_name_the_parameter)
    app.add_middleware(Counting, desk, registry := CollectorRegistry())
    shared: dict[str, Any] = {
        "dependencies": _guards(settings),
        "responses": {n: {"model": Refusal, "description": text} for n, text in _REFUSALS.items()},
    }

    async def ask(request: Request, sensor: str, value: bytes, identity: bytes) -> Outcome:
        if len(key := sensor.encode()) > MAX_NAME_LENGTH:
            refuse(422, f"A sensor's name has at most {MAX_NAME_LENGTH} bytes.")
        traces = [(name, own.encode("latin-1")) for name, own in _traces(request).items()]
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
            id=id or _as_utf8(idempotency_key or "") or uuid.uuid4().hex,
            time=time,
            image=await _read_image(request, settings.answer_timeout),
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

    @app.get("/readyz", responses={503: {"model": Refusal, "description": "It names the cause."}})
    async def readiness() -> str:
        """Whether a frame would be answered and kept. It needs no token."""
        if hindrance := desk.hindrance() or workers.hindrance():
            refuse(503, f"It is not ready: {hindrance}.")
        return "ok"

    @app.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """For Prometheus. It needs no token."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app


def _guards(settings: ServeSettings) -> list[Any]:
    token, bearer = (
        settings.token and settings.token.get_secret_value(),
        HTTPBearer(auto_error=False),
    )
    admitted = deque[float](maxlen=settings.max_rate)
    places = asyncio.Semaphore(settings.max_waiting)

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
        if len(admitted) == settings.max_rate and monotonic() - admitted[0] < 1:
            refuse(429, f"Over {settings.max_rate} requests came in a second.")
        admitted.append(monotonic())
        if places.locked():
            refuse(503, f"{settings.max_waiting} requests are waiting for their answers.")
        try:
            async with places:
                yield
        except asyncio.CancelledError:
            refuse(503, "It cannot be taken now: the server is stopping.")

    allowed = Depends(has_token if token else is_no_web_page)
    return [allowed, Depends(_is_utf8), Depends(has_room, scope="function")]


async def _is_utf8(request: Request) -> None:
    """Or names that differ would be read alike."""
    try:
        unquote_to_bytes(request.scope["raw_path"] + b"?" + request.scope["query_string"]).decode()
    except UnicodeError:
        refuse(422, "The URL is not UTF-8. Percent-encode names and ids as that: é is %C3%A9.")


def _as_utf8(header: str) -> str:
    """Headers are read as Latin-1, which is what some clients send."""
    with suppress(UnicodeError):
        return header.encode("latin-1").decode()
    return header


async def _read_image(request: Request, patience: float) -> bytes:
    form = request.headers.get("content-type", "").lower().startswith("multipart/")
    body = await _read_body(request, MAX_BODY_BYTES + _FORM_BYTES * form, patience)
    if len(image := await _file_in_form(request, body) if form else body) > MAX_BODY_BYTES:
        refuse(413, _TOO_LARGE)
    return image or refuse(422, "The image is empty. Send an image file as the body.")


async def _file_in_form(request: Request, body: bytes) -> bytes:
    async def whole() -> AsyncGenerator[bytes]:
        yield body

    parser = MultiPartParser(request.headers, whole(), max_files=1, max_fields=20)
    parser.spool_max_size = len(body)  # no image is to reach the disk
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        refuse(422, f"The form cannot be read ({brief(error)}). Give it one file.")
    try:
        if misplaced := form.keys() & {"id", "time", "region"}:
            refuse(422, f"Give the {min(misplaced)} in the URL's query, and not in the form.")
        files = [await part.read() for _, part in form.multi_items() if not isinstance(part, str)]
    finally:
        await form.close()
    return files[0] if files else refuse(422, "The form has no file. Use 'curl -F file=@FILE'.")


async def _read_body(request: Request, most: int, patience: float) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(patience):
            async for part in request.stream():
                body += part
                if len(body) > most:
                    refuse(413, _TOO_LARGE)
    except (TimeoutError, ClientDisconnect):
        refuse(408, f"The body did not arrive whole in {patience:g} s.")
    return bytes(body)


def _traces(request: Request) -> dict[str, str]:
    return {name: request.headers[name] for name in _TRACING if name in request.headers}


def _name_the_parameter(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    cause = "give X,Y,W,H" if first["loc"][-1] == "region" else reworded(first["msg"])
    return JSONResponse({"detail": f"Cannot use the {first['loc'][-1]}: {cause}."}, 422)
