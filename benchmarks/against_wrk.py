"""The client of `counterflow loadtest` beside wrk, by turns on the same requests. Prints a Markdown table."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from http_speed import Side, Traffic
from rig import counterflow_server, print_table
from trained import bundle_of, parser_for

ROUNDS, SECONDS = 3, 3
SCRIPT = """
local requests, turn, headers = {}, 0, {["Content-Type"] = "application/json"}
function init(arguments)
  for body in io.lines(arguments[1]) do
    table.insert(requests, wrk.format("POST", "/counterfactual", headers, body))
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
function done(summary, latency)
  print(summary.errors.status, latency:percentile(50) / 1e3, summary.requests / summary.duration * 1e6)
end
"""


def by_ours(traffic: Traffic, connections: int) -> tuple[float, float]:
    side = Side([traffic.send(connections, SECONDS)])
    return side.p50, side.rate


def by_wrk(traffic: Traffic, connections: int) -> tuple[float, float]:
    with TemporaryDirectory() as folder:
        (script := Path(folder, "post.lua")).write_text(SCRIPT, "utf-8")
        (bodies := Path(folder, "bodies")).write_bytes(b"\n".join(traffic.bodies))
        command = ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "-s", script, traffic.url, "--", bodies]
        refused, median_ms, rate = map(float, subprocess.check_output(command).splitlines()[-1].split())
    if refused:
        sys.exit("Requests failed, so there is no figure.")
    return median_ms, rate


def main() -> None:
    options = parser_for(__doc__).parse_args()
    if not shutil.which("wrk"):
        sys.exit("This needs wrk. Install it.")
    model = bundle_of(options, "synthetic").ref.name
    with counterflow_server(options.store, [model]) as url:
        traffic = Traffic.about(model, url)
        traffic.send(64, 0.5)

        def ranges(connections: int, figure: int, form: str) -> list[str]:
            rounds = [[by(traffic, connections)[figure] for by in (by_ours, by_wrk)] for _ in range(ROUNDS)]
            return [f"{min(side):{form}} to {max(side):{form}}" for side in zip(*rounds, strict=True)]

        print_table(
            ["Range over the rounds", "`counterflow loadtest`", "`wrk`"],
            [
                ["Median at one connection, ms", *ranges(1, 0, ".2f")],
                ["Answers a second at 64 connections", *ranges(64, 1, ",.0f")],
            ],
        )


if __name__ == "__main__":
    main()
