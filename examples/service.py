"""Serve a saved model over HTTP. This needs only strop's runtime: no compiler, no framework.

A request is a POST of a JSON object with the inputs by name. The answer has the outputs by name.
"""

import argparse
import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import strop


def make_server(path: str, port: int) -> ThreadingHTTPServer:
    # Each request has a thread of its own, and all of them may call the one model at once.
    model = strop.load(path, threads=1)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            try:
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                outputs = model.run(None, json.loads(body))
            except (ValueError, strop.InputError) as error:  # the model stays usable
                self.answer(HTTPStatus.BAD_REQUEST, {"error": str(error)})
            else:
                named = zip(model.output_names, outputs, strict=True)
                self.answer(HTTPStatus.OK, {name: y.tolist() for name, y in named})

        def answer(self, status: HTTPStatus, content: dict[str, Any]) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a .strop file")
    parser.add_argument("--port", type=int, default=0, help="by default, any free one")
    arguments = parser.parse_args()
    with make_server(arguments.model, arguments.port) as server:
        print(f"Serving on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
