"""A review platform in small: it submits a paper, shows its author the advice, revises it and withdraws it.

    export COUNTERFLOW_API_KEY=$(openssl rand -hex 32) COUNTERFLOW_TOKEN_SECRET=$(openssl rand -hex 32)
    counterflow demo --no-serve
    COUNTERFLOW_FRAME_ANCESTORS=http://127.0.0.1:8001 counterflow serve --writable &
    python examples/review_platform.py    # then open http://127.0.0.1:8001

It has one author and no login. A real platform signs a token only for someone whom it has signed in.
"""

import os
import time
from html import escape
from urllib.parse import urlencode

import jwt
import uvicorn
from fastapi import FastAPI
from fastapi.responses import HTMLResponse

from counterflow import Client

AUTHOR, PAPER, MODEL = "author-1", "submission-1", "papers"
FORM = """<!doctype html><html lang="en"><title>Submissions</title>
<textarea aria-label="Abstract" rows="5" cols="100">{text}</textarea><br>
<button value="PUT">Submit or revise</button> <button value="DELETE">Withdraw</button><br>{frame}
<script>
for (const button of document.querySelectorAll("button")) button.onclick = async () => {{
  const body = JSON.stringify({{ text: document.querySelector("textarea").value }});
  await fetch("paper", {{ method: button.value, headers: {{ "Content-Type": "application/json" }}, body }});
  location.reload();
}};
</script>"""


def platform(server: str, key: str, secret: str) -> FastAPI:
    app, client, papers = FastAPI(), Client(server, model=MODEL, api_key=key), dict[str, str]()

    @app.get("/", response_class=HTMLResponse)
    def page() -> str:
        claims = {"sub": AUTHOR, "exp": int(time.time()) + 3600, "model": MODEL, "nodes": list(papers)}
        address = f"{server}/#" + urlencode({"node": PAPER, "token": jwt.encode(claims, secret, "HS256")})
        frame = f'<iframe title="Advice" src="{escape(address)}" width="1200" height="800"></iframe>'
        return FORM.format(text=escape(papers.get(PAPER, "")), frame=frame if papers else "")

    @app.put("/paper")
    def submit(paper: dict[str, str]) -> None:
        client.put_node(PAPER, title="My submission", text=paper["text"], wait=True)
        papers[PAPER] = paper["text"]

    @app.delete("/paper")
    def withdraw() -> None:
        client.delete_node(PAPER, wait=True)
        del papers[PAPER]

    return app


if __name__ == "__main__":
    secrets = os.environ["COUNTERFLOW_API_KEY"], os.environ["COUNTERFLOW_TOKEN_SECRET"]
    uvicorn.run(platform("http://127.0.0.1:8000", *secrets), host="127.0.0.1", port=8001)
