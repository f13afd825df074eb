import json
import subprocess
from uuid import uuid4

import pytest

from tests.deploy.pods import eventually, free_ports, program, rclone_image

ROLES = {"read": ["Read", "List"], "write": ["Admin", "Read", "List", "Write"]}


class Bucket:
    """A new bucket. rclone is given its address and keys and nothing else, so it asks no other address."""

    def __init__(self, endpoint, tools):
        self.tools, self.path = tools, f":s3:models/{uuid4().hex}"
        self.settings = {
            "BUCKET": self.path,
            "RCLONE_S3_PROVIDER": "SeaweedFS",
            "RCLONE_S3_ENDPOINT": endpoint,
        }
        self.keys = {
            role: {"RCLONE_S3_ACCESS_KEY_ID": role, "RCLONE_S3_SECRET_ACCESS_KEY": f"{role}-secret"}
            for role in ROLES
        }
        self.env = {"PATH": str(tools), "RCLONE_CONFIG": "/dev/null", **self.settings, **self.keys["write"]}

    def rclone(self, *arguments, check=True, **options):
        return subprocess.run(
            ["rclone", *arguments], env=self.env, capture_output=True, check=check, **options
        )

    def objects(self):
        return sorted(self.rclone("lsf", "--recursive", "--files-only", self.path).stdout.decode().split())


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    return rclone_image(tmp_path_factory.mktemp("tools"))


@pytest.fixture(scope="session")
def endpoint(tmp_path_factory, tools):
    """SeaweedFS's S3 server, on loopback and without telemetry."""
    folder = tmp_path_factory.mktemp("seaweed")
    identities = [
        {
            "name": role,
            "credentials": [{"accessKey": role, "secretKey": f"{role}-secret"}],
            "actions": actions,
        }
        for role, actions in ROLES.items()
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(
            program("weed"),
            "server",
            "-s3",
            "-s3.config=s3.json",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
        ),
        *("-master.telemetry=false", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=256", "-volume.max=32"),
        *("-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.minFreeSpace=100MiB"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    first = Bucket(endpoint := f"http://127.0.0.1:{ports['s3.port']}", tools)

    def takes_a_file():
        assert server.poll() is None, (folder / "log").read_text()
        once = "--retries=1", "--low-level-retries=1"
        return (
            first.rclone("copyto", *once, folder / "s3.json", f"{first.path}/a", check=False).returncode == 0
        )

    with (folder / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log)
    try:
        eventually(takes_a_file)
        yield endpoint
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def bucket(endpoint, tools):
    return Bucket(endpoint, tools)
