"""A stand-in for a cluster: it runs the manifests' containers as processes, with folders for volumes."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path
from tempfile import mkdtemp

import httpx
import pytest
import yaml

ROOT = Path(__file__).parents[2]
PATIENCE = 300
API_KEY = "a-key-for-this-test"
# rclone's image is Alpine, whose shell and tools are BusyBox's.
APPLETS = "sh awk cat cmp cp cut grep mkdir mv rm sed sha256sum sleep touch wc xargs"


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def eventually(condition):
    give_up = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.1)


def rclone_image(folder):
    """Fill a folder with the programs of rclone's image, and return it."""
    for name in APPLETS.split():
        (folder / name).symlink_to(program("busybox"))
    for name in ("rclone", "flock"):
        (folder / name).symlink_to(program(name))
    return folder


def counterflow_image():
    """The program and settings that the Dockerfile gives a container, but on loopback, and warm."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("COUNTERFLOW_")}
    settings = {
        "PYTHONPATH": str(ROOT),
        "COUNTERFLOW_PORT": str(free_ports(1)[0]),
        "COUNTERFLOW_DEVICE": "cpu",
    }
    return [sys.executable, "-c", "import counterflow_cli; counterflow_cli.main()"], inherited | settings


def client_when_ready(process, env, log, **options):
    client = httpx.Client(
        base_url=f"http://127.0.0.1:{env['COUNTERFLOW_PORT']}", timeout=PATIENCE, trust_env=False, **options
    )

    def ready():
        assert process.poll() is None, log.read_text()
        try:
            return client.get("/readyz").status_code == 200
        except httpx.ConnectError:
            return False

    eventually(ready)
    return client


class Cluster:
    """One overlay, as kubectl renders it. `settings` replace those of its config maps."""

    def __init__(self, overlay, folder, tools=None, secrets=None, settings=None):
        command = [program("kubectl"), "kustomize", ROOT / "deploy/kubernetes" / overlay]
        rendered = yaml.safe_load_all(subprocess.check_output(command))
        self.resources = {(each["kind"], each["metadata"]["name"]): each for each in rendered}
        self.folder, self.tools, self.settings, self.pods = folder, tools, settings or {}, []
        self.secrets = {"counterflow": {"api-key": API_KEY}} | (secrets or {})

    def claim(self, name):
        assert ("PersistentVolumeClaim", name) in self.resources
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def run_job(self, args):
        """Run the job to its end, with other arguments for Counterflow."""
        spec = self.resources["CronJob", "counterflow-publish"]["spec"]["jobTemplate"]["spec"]["template"][
            "spec"
        ]
        pod = Pod(self, spec)
        for container in (*spec.get("initContainers", ()), *spec["containers"]):
            pod.finish(
                container | {"args": args.split()} if container["name"] == "counterflow" else container
            )

    def start(self, deployment):
        spec = self.resources["Deployment", deployment]["spec"]["template"]["spec"]
        pod = Pod(self, spec)
        for container in spec.get("initContainers", ()):
            (pod.start if container.get("restartPolicy") == "Always" else pod.finish)(container)
        (server,) = spec["containers"]
        pod.server = pod.start(server)
        return pod

    def close(self):
        for pod in self.pods:
            pod.stop()


class Pod:
    def __init__(self, cluster, spec):
        self.cluster, self.processes = cluster, []
        self.folder = Path(mkdtemp(dir=cluster.folder))
        self.log = self.folder / "log"
        self.volumes = {volume["name"]: self._volume(volume) for volume in spec["volumes"]}
        cluster.pods.append(self)

    def start(self, container):
        """Start a container, and return its process and environment."""
        mounts = {each["mountPath"]: self.volumes[each["name"]] for each in container["volumeMounts"]}

        def mounted(word):
            top = "/".join(word.split("/")[:2])
            return f"{mounts[top]}{word.removeprefix(top)}" if top in mounts else word

        ours = container["image"].startswith("counterflow:")
        entrypoint, env = counterflow_image() if ours else (["rclone"], {"PATH": str(self.cluster.tools)})
        env |= {name: mounted(value) for name, value in self._environment(container).items()}
        # Only the manifest's words are paths in the container. This Python may well lie under /tmp too.
        command = [*map(mounted, container.get("command", ()))] or entrypoint
        command += map(mounted, container.get("args", ()))
        with self.log.open("a") as log:
            process = subprocess.Popen(command, env=env, cwd=self.folder, stdout=log, stderr=log)
        self.processes.append(process)
        return process, env

    def finish(self, container):
        assert self.start(container)[0].wait(PATIENCE) == 0, self.log.read_text()

    def client(self):
        """Wait for the server to be ready, and return a client that names it as its Service would."""
        headers = {"Authorization": f"Bearer {API_KEY}", "Host": "counterflow.default.svc"}
        return client_when_ready(*self.server, self.log, headers=headers)

    def stop(self):
        """Stop the containers, the last to start first, and return their exit codes."""
        for process in reversed(self.processes):
            process.terminate()
            try:
                process.wait(PATIENCE)
            finally:
                process.kill()
        return [process.returncode for process in self.processes]

    def _volume(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            return self.cluster.claim(claim["claimName"])
        (folder := self.folder / volume["name"]).mkdir()
        if files := volume.get("configMap"):
            for name, text in self.cluster.resources["ConfigMap", files["name"]]["data"].items():
                (folder / name).write_text(text)
        return folder

    def _environment(self, container):
        cluster, env = self.cluster, {}
        for source in container.get("envFrom", ()):
            if secret := source.get("secretRef"):
                env |= cluster.secrets[secret["name"]]
            else:
                data = cluster.resources["ConfigMap", source["configMapRef"]["name"]]["data"]
                env |= {name: cluster.settings.get(name, value) for name, value in data.items()}
        for variable in container.get("env", ()):
            secret = variable.get("valueFrom", {}).get("secretKeyRef")
            env[variable["name"]] = (
                cluster.secrets[secret["name"]][secret["key"]] if secret else variable["value"]
            )
        return env
