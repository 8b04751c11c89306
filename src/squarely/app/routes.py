"""What the server answers, and to whom.

Every address begins with a secret token. A page of another site can reach loopback, so Host and Origin are checked too.
"""

import hmac
from contextlib import suppress
from pathlib import Path
from typing import Any

import flask
from bokeh.settings import settings as bokeh_settings
from werkzeug.exceptions import Forbidden, NotFound

import squarely as sq
from squarely.app import examples
from squarely.app.frames import empty_plot
from squarely.app.jobs import Job
from squarely.app.state import State, checked
from squarely.app.store import MOST_BYTES, Store
from squarely.app.workers import Superseded, Workers

_MOST_JSON = 2**22  # bytes of a state or a grid
_HEADERS = {
    # Bokeh writes its own style elements.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _check_caller(token: str) -> None:
    request = flask.request
    hosts = [f"{name}:{request.environ['SERVER_PORT']}".removesuffix(":80") for name in ("127.0.0.1", "localhost")]
    host, given = request.headers.get("Host"), request.path.split("/")[1]
    is_own = host in hosts and request.headers.get("Origin") in (None, f"http://{host}")
    if not (is_own and hmac.compare_digest(given.encode(), token.encode())):
        raise Forbidden("Open the address that `squarely app` printed.")


def _body() -> dict[str, Any]:
    flask.request.max_content_length = _MOST_JSON
    with suppress(RecursionError):
        if isinstance(body := flask.request.get_json(), dict):
            return body
    flask.abort(400)


def _assets(opening: State) -> flask.Blueprint:
    routes = flask.Blueprint("assets", __name__, static_folder="static")

    @routes.get("/")
    def shell() -> str:
        return flask.render_template("shell.html", opening=opening, examples=examples.EXAMPLES, most_bytes=MOST_BYTES)

    @routes.get("/bokeh.js")
    def bokeh() -> flask.Response:
        return flask.send_file(Path(bokeh_settings.bokehjs_path(), "js", "bokeh.min.js"))

    @routes.get("/frame")
    def frame() -> flask.Response:
        return flask.Response(empty_plot(), mimetype="application/json")

    return routes


def _uploads(store: Store) -> flask.Blueprint:
    """Each returns the fields of a state that has the new data."""
    routes = flask.Blueprint("uploads", __name__, url_prefix="/data")

    @routes.post("/file")
    def file() -> State:
        return {"data": store.add_file(flask.request.args.get("name", ""), flask.request.stream)}

    @routes.post("/text")
    def text() -> State:
        return {"data": store.add_text(flask.request.get_data(as_text=True))}

    @routes.post("/grid")
    def grid() -> State:
        rows = _body().get("rows")
        if not (isinstance(rows, list) and all(isinstance(row, list) for row in rows)):
            flask.abort(400)
        return {"data": store.add_grid(rows)}

    @routes.post("/example/<name>")
    def example(name: str) -> State:
        if name not in examples.EXAMPLES:
            raise NotFound
        return examples.opened(name, store)

    return routes


def _work(store: Store, workers: Workers) -> flask.Blueprint:
    routes = flask.Blueprint("work", __name__)

    def run(task: str) -> Any:
        body = _body()
        state = checked(body.get("state"))
        job = Job(task, store.get(str(state.get("data"))), state, str(body.get("drawn", "")))
        has_left = flask.request.environ.get("waitress.client_disconnected", lambda: False)
        return workers.run(str(body.get("ticket")), job, has_left)

    @routes.post("/<any(draw, complete):task>")
    def page(task: str) -> Any:
        return flask.Response(run(task), mimetype="application/json")

    @routes.post("/export/<kind>")
    def export(kind: str) -> flask.Response:
        return flask.Response(run(kind), mimetype="application/octet-stream")

    @routes.post("/progress")
    def progress() -> dict[str, float | None]:
        return {"share": workers.progress(str(_body().get("ticket")))}

    @routes.post("/cancel")
    def cancel() -> dict[str, str]:
        workers.cancel(str(_body().get("ticket")))
        return {}

    return routes


def create_app(token: str, store: Store, workers: Workers, opening: State) -> flask.Flask:
    app, root = flask.Flask(__name__, static_folder=None), flask.Blueprint("app", __name__, url_prefix=f"/{token}")
    for routes in (_assets(opening), _uploads(store), _work(store, workers)):
        root.register_blueprint(routes)
    app.register_blueprint(root)
    app.before_request(lambda: _check_caller(token))
    # These are answers for the page to show, and a browser would log any other status as an error.
    app.register_error_handler(sq.SquarelyError, lambda error: {"refusal": str(error)})
    app.register_error_handler(Superseded, lambda _: ("", 204))

    @app.after_request
    def harden(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    return app
