"""Whom the app lets in, what it takes, and what it leaves behind."""

import signal
import socket
import stat
import sys
import time
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
from typer import Exit

from ksda.app import app as open_app
from ksda.cli.options import as_command
from tests.app.serving import serving

SOCKET = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "a3NkYSB0ZXN0cyBhIGtleQ==",
}
SOCKET_PATH = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """Its browser is a script that notes the address which it was given."""
    folder = tmp_path_factory.mktemp("app")
    browser = folder / "browser"
    browser.write_text(
        f'#!/bin/sh\necho "$1" > {folder}/draft && mv {folder}/draft {folder}/opened'
    )
    browser.chmod(0o700)
    with serving(folder, BROWSER=str(browser)) as app:
        yield app


def ask(app, path="/", headers=(), method="GET", body=None, with_cookie=True):
    cookie = {"Cookie": f"ksda-{app.port}={app.token}"} if with_cookie else {}
    connection = HTTPConnection("127.0.0.1", app.port, timeout=60)
    try:
        connection.request(method, path, body, cookie | dict(headers))
        answer = connection.getresponse()
        answer.text = "" if answer.status == 101 else answer.read().decode()
        return answer
    finally:
        connection.close()


def upload(app, path, of=1, body=b"a,b\n", **more):
    query = urlencode({"path": path, "of": of})
    return ask(app, f"/study/uploads/1?{query}", method="PUT", body=body, **more)


def test_it_listens_on_loopback_alone(app):
    ask(app)
    sockets = [each for each in psutil.net_connections() if each.pid == app.process.pid]
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert len(app.token) == 48


def test_the_token_opens_the_page_and_becomes_a_guarded_cookie(app):
    answer = ask(app, f"/?token={app.token}", with_cookie=False)
    assert answer.status == 200
    assert answer.headers["Set-Cookie"].endswith("HttpOnly; SameSite=Strict")
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'self'")
    assert answer.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    "path", ["/", "/?token=", "/?token=%C3%A9", "/study/report", "/favicon.ico"]
)
def test_nothing_is_served_without_the_token(app, path):
    answer = ask(app, path, with_cookie=False)
    assert (answer.status, answer.headers["Set-Cookie"]) == (403, None)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "another.example"},
        {"Origin": "http://another.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_hosts_and_origins_are_refused_even_with_the_cookie(app, headers):
    assert ask(app, headers=headers).status == 403
    assert upload(app, "refused.csv", headers=headers).status == 403
    assert ask(app, SOCKET_PATH, SOCKET | headers).status == 403
    assert not list(app.temporary.rglob("refused.csv"))


def test_the_socket_wants_the_token_too(app):
    assert ask(app, SOCKET_PATH, SOCKET | {"Origin": app.origin}).status == 101
    assert ask(app, SOCKET_PATH, SOCKET, with_cookie=False).status == 403


def test_the_address_that_starts_the_browser_works_only_once(app):
    opened, deadline = app.temporary.parent / "opened", time.monotonic() + 60
    while not opened.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    query = urlsplit(opened.read_text().strip()).query
    assert app.token not in query
    assert [ask(app, f"/?{query}", with_cookie=False).status for _ in range(2)] == [200, 403]


def test_an_upload_lies_in_a_private_folder(app):
    assert upload(app, "spectra/case/one.csv").status == 200
    (private,) = app.temporary.iterdir()
    assert stat.S_IMODE(private.stat().st_mode) == 0o700
    assert [path.read_bytes() for path in private.glob("*/spectra/case/one.csv")] == [b"a,b\n"]


def test_an_upload_cannot_leave_that_folder(app):
    for path in ("../../out.csv", "a/../../../out.csv", app.temporary / "out.csv", ""):
        assert upload(app, path).status == 400
    assert not list(app.temporary.rglob("out.csv"))


def test_an_upload_past_the_readers_limits_is_refused_before_it_is_sent(app):
    huge = upload(app, "huge.csv", body=None, headers={"Content-Length": str(5 * 10**9)})
    assert (huge.status, huge.text[:43]) == (400, "huge.csv holds 5.0 GB; the limit is 4.0 GB.")
    assert "over 1,000,000 files" in upload(app, "many/one.csv", of=10**6 + 1).text


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_or_closing_the_terminal_removes_the_uploads_and_ends_every_process(
    tmp_path, ending
):
    with serving(tmp_path, "--no-browser") as app:
        assert upload(app, "patients.csv").status == 200
        children = psutil.Process(app.process.pid).children()
        app.process.send_signal(ending)
        assert app.process.wait(60) == 0
        assert not list(app.temporary.iterdir())
        _, left = psutil.wait_procs(children, timeout=0.2)
        assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)


def test_a_port_that_is_taken_gets_a_short_message(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(Exit):
        as_command(open_app)(port=taken.getsockname()[1])
    assert "Leave it out, for a free one." in capsys.readouterr().err


def test_without_the_extra_it_says_how_to_install_that(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "nicegui", None)
    with pytest.raises(Exit):
        as_command(open_app)()
    assert 'pip install ".[app]"' in capsys.readouterr().err
