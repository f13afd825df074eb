"""What one `counterflow explain` and one small server cost beside PyTorch alone. Prints a Markdown table."""

import sys
from statistics import median

import httpx
from rig import _ENVIRONMENT, Footprint, counterflow_server, print_table, processes_of, run, run_counterflow
from trained import LOANS_PROFILE, bundle_of, parser_for

ROUNDS, NODES = 7, 20


def main() -> None:
    options = parser_for(__doc__).parse_args()
    _ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    name = bundle_of(options, "loans", profile=LOANS_PROFILE).ref.name
    explain = "explain", name, "--node", "1", "--store", options.store, "--device", "cpu"
    rounds = [(run_counterflow(*explain), run(sys.executable, "-c", "import torch")) for _ in range(ROUNDS)]
    ours, torch = (median(each.seconds for each in side) for side in zip(*rounds, strict=True))
    with counterflow_server(options.store, [name]) as url, httpx.Client(base_url=url) as client:
        for method in ("ecinn", "sparse", "nearest", "links"):
            for node in range(NODES):
                client.post("/counterfactual", json={"node_id": node, "method": method}).raise_for_status()
        resident = Footprint.of(url).resident
        shared_once = sum(each.memory_full_info().pss for each in processes_of(url)) / 2**20
    print_table(
        ["Program", "Seconds", "Resident MiB"],
        [
            ["`counterflow explain`", f"{ours:.1f}", ""],
            ['`python -c "import torch"`', f"{torch:.1f}", ""],
            ["`counterflow serve`, summed over its processes", "", f"{resident:,.0f}"],
            ["The same, with shared pages counted once", "", f"{shared_once:,.0f}"],
        ],
    )


if __name__ == "__main__":
    main()
