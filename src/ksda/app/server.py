"""Serving the page to its own user alone, and taking that user's files.

The data may be patients'. So the server listens on loopback, wants a token, and keeps the uploads
in a folder that only this user can open, and that goes when the app ends.
"""

import asyncio
import multiprocessing
import secrets
import signal
import socket
import tempfile
import webbrowser
from pathlib import Path
from typing import Any, Literal

import uvicorn
from fastapi import FastAPI, Request
from fastapi.requests import HTTPConnection
from fastapi.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from nicegui import ui

from ksda._utils import guards
from ksda.app import page
from ksda.app.commands import Runner
from ksda.app.desk import Desk
from ksda.cli.inspect import is_model
from ksda.cli.output import note, say

PageName = Literal["study", "model"]

_HEADERS = {
    # The browser may load from this server alone. Vue compiles its templates, hence the eval.
    "content-security-policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data:; "
    "frame-ancestors 'self'; form-action 'none'",
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><circle cx="5" cy="10" r="4" '
    'fill="#005f96"/><circle cx="12" cy="5" r="3" fill="#9a3b00"/></svg>'
)


class Gate:
    """Stands before every request, the page's socket included.

    The token comes in the address once, and after that in a cookie. A browser sends that cookie
    even when another local page makes the request, so those are refused by where they come from.
    """

    def __init__(self, inner: Any, port: int) -> None:
        self._inner, self._cookie = inner, f"ksda-{port}"
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self.token = secrets.token_hex(24)
        # Other users can read the command that starts a browser, so its token works only once.
        self.ticket = secrets.token_hex(24)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        async def send_with_headers(message: Any) -> None:
            if message["type"] == "http.response.start":
                kept = [pair for pair in message["headers"] if pair[0].decode() not in headers]
                ours = [(name.encode(), value.encode()) for name, value in headers.items()]
                message["headers"] = [*kept, *ours]
            await send(message)

        headers, answer = dict(_HEADERS), self._inner
        if scope["type"] != "lifespan" and not self._admits(HTTPConnection(scope)):
            if scope["type"] == "websocket":
                await send({"type": "websocket.close"})
                return
            answer = PlainTextResponse("Open the address that ksda app printed.", 403)
        else:
            headers["set-cookie"] = (
                f"{self._cookie}={self.token}; Path=/; HttpOnly; SameSite=Strict"
            )
        await answer(scope, receive, send_with_headers)

    def _admits(self, request: HTTPConnection) -> bool:
        host = request.headers.get("host")
        if host not in self._hosts or request.headers.get("origin") not in (None, f"http://{host}"):
            return False
        given = request.query_params.get("token", "")
        if _are_same(given, self.ticket):
            self.ticket = secrets.token_hex(24)
            return True
        is_ours = request.headers.get("sec-fetch-site") in (None, "none", "same-origin")
        cookie = request.cookies.get(self._cookie, "")
        return _are_same(given, self.token) or (is_ours and _are_same(cookie, self.token))


def _are_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


def serve(paths: list[Path], port: int, opens_browser: bool) -> None:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ValueError(
            f"--port {port}: {error.strerror}. Leave it out, for a free one."
        ) from None
    with listener, tempfile.TemporaryDirectory(prefix="ksda-") as folder:
        try:
            asyncio.run(_serve(listener, Path(folder), paths, opens_browser))
        finally:
            for process in multiprocessing.active_children():
                process.kill()
                process.join()


async def _serve(listener: socket.socket, root: Path, paths: list[Path], opens: bool) -> None:
    runner = Runner(root)
    desks = {
        "study": Desk("fit", root / "study", runner),
        "model": Desk("predict", root / "model", runner),
    }
    for desk in desks.values():
        desk.folder.mkdir()
    models = [str(path.resolve()) for path in paths if is_model(path)]
    data = [str(path.resolve()) for path in paths if not is_model(path)]
    first = "model" if models else "study"
    desks[first].choose(model="".join(models[:1]), data=data)

    port, api = listener.getsockname()[1], _routes(desks)
    gate = Gate(api, port)
    config = uvicorn.Config(gate, log_level="warning", timeout_graceful_shutdown=1)
    server = uvicorn.Server(config)

    def quit_app(*_: object) -> None:
        server.should_exit = True

    # Left alone, these would end Python before the folder is removed. No system has them all.
    for each in signal.Signals:
        if each.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            signal.signal(each, quit_app)

    def add_page(path: str, name: str) -> None:
        ui.page(path)(lambda: page.show(desks, name, quit_app))

    for path, name in {"/": first, "/study": "study", "/model": "model"}.items():
        add_page(path, name)
    ui.run_with(api, favicon=_ICON, language="en-US", tailwind=False, reconnect_timeout=30)
    say(f"http://127.0.0.1:{port}/?token={gate.token}")
    note("Open that address if no page appears. Ctrl-C ends the app, and removes its files.")
    if opens:
        address = f"http://127.0.0.1:{port}/?token={gate.ticket}"
        asyncio.get_running_loop().run_in_executor(None, webbrowser.open, address)
    await server.serve([listener])


def _routes(desks: dict[str, Desk]) -> FastAPI:
    api = FastAPI(openapi_url=None)

    @api.get("/{name}/report")
    def report(name: PageName) -> Response:
        path = desks[name].results.get(".html")
        return FileResponse(path) if path else RedirectResponse(f"/{name}")

    @api.put("/{name}/uploads/{upload}")
    async def receive(
        name: PageName, upload: int, path: Path, of: int, request: Request
    ) -> Response:
        """One `of` so many files that the user chose. Its `path` starts at the chosen folder."""
        try:
            _check_upload(path, of, int(request.headers.get("content-length", 0)))
            target = desks[name].arriving(upload) / path
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                async for block in request.stream():
                    file.write(block)
        except (OSError, ValueError) as error:
            return PlainTextResponse(guards.in_words(error), 400)
        return Response()

    return api


def _check_upload(path: Path, n_files: int, n_bytes: int) -> None:
    """Refuse at once what the reader would refuse once it was copied."""
    if path.anchor or ".." in path.parts or not path.parts:
        raise ValueError(f"{path} is no name of a file within the chosen folder.")
    guards.check_count(Path(path.parts[0]), n_files)
    if path.suffix.lower() not in (".parquet", ".npy"):
        guards.check_size(path, n_bytes)
