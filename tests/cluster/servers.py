"""Real storage servers on loopback. `scripts/install-servers` installs them.

Each function yields the URL of a folder on its server, and the environment variables that lead there.
`python -m tests.cluster.servers NAME` runs one until Ctrl-C.
"""

import base64
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from tests.cluster.support import QUICK_JVM, ROOT, Process, free_ports, is_listening, wait_for
from tests.stores import kill_tree

TOOLS = ROOT / ".tools"
KEY, SECRET = "dummy-access-key", "dummy/secret-key"


class NotInstalledError(Exception):
    pass


def _program(name, folder, server):
    if found := shutil.which(name, path=f"{TOOLS / folder}{os.pathsep}{os.environ['PATH']}"):
        return found
    raise NotInstalledError(f"`{name}` is absent; `scripts/install-servers {server}` installs it")


def _need(module, extra):
    if not find_spec(module):
        raise NotInstalledError(f"{module} is absent; it comes with spark-embed[{extra}]")


@contextlib.contextmanager
def disk(folder):
    yield str(folder), {}


@contextlib.contextmanager
def s3(folder):
    """SeaweedFS, with one pair of keys."""
    weed = _program("weed", "seaweedfs/bin", "s3")
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    options = ports | {
        "dir": folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3.ip.bind": "127.0.0.1",
        "s3.port.iceberg": 0,
        "s3.config": folder / "s3.json",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 1024,
        "master.electionTimeout": "1s",
        "master.raftHashicorp": "true",
        "volume.max": 64,
        "volume.minFreeSpace": 0,
    }
    line = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    try:
        # Asked for more volumes than one, a new master stalls the first writes for 15 seconds.
        with Process(line, folder / "weed.log", WEED_MASTER_VOLUME_GROWTH_COPY_1=1) as server:
            wait_for(lambda: is_listening(ports["s3.port"]), server)
            endpoint = f"http://127.0.0.1:{ports['s3.port']}"
            _create_bucket(endpoint)
            yield (
                "s3://bucket",
                {
                    "AWS_ENDPOINT_URL": endpoint,
                    "AWS_REGION": "us-east-1",
                    "AWS_ACCESS_KEY_ID": KEY,
                    "AWS_SECRET_ACCESS_KEY": SECRET,
                    "AWS_EC2_METADATA_DISABLED": "true",
                },
            )
    finally:
        for name, port in ports.items():
            Path(f"/tmp/seaweedfs-{name.replace('.port', '').replace('.', '-')}-{port}.sock").unlink(missing_ok=True)


def _create_bucket(endpoint):
    from botocore.session import Session

    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    client = Session().create_client("s3", "us-east-1", endpoint_url=endpoint, **keys)
    client.create_bucket(Bucket="bucket")
    client.put_object(Bucket="bucket", Key="first", Body=b"Writes that race to make the first volume fail.")


@contextlib.contextmanager
def azure(folder):
    """Azurite, Microsoft's emulator of Blob Storage."""
    azurite = _program("azurite-blob", "azurite/node_modules/.bin", "azure")
    _need("adlfs", "azure")
    from azure.storage.blob import BlobServiceClient

    (port,), key = free_ports(1), base64.b64encode(SECRET.encode()).decode()
    line = [azurite, "--blobHost", "127.0.0.1", "--blobPort", port, "--silent"]
    line += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]
    connection = f"AccountName=dummy;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/dummy"
    with Process(line, folder / "azurite.log", AZURITE_ACCOUNTS=f"dummy:{key}") as server:
        wait_for(lambda: is_listening(port), server)
        BlobServiceClient.from_connection_string(connection).create_container("container")
        yield "abfs://container", {"AZURE_STORAGE_CONNECTION_STRING": connection}


def _write_site(folder, name, settings):
    properties = (f"<property><name>{name}</name><value>{value}</value></property>" for name, value in settings.items())
    (folder / "conf").mkdir(exist_ok=True)
    (folder / f"conf/{name}-site.xml").write_text(f"<configuration>{''.join(properties)}</configuration>")


def _hadoop(folder, name, kind, *arguments, java=()):
    home = os.environ.get("JAVA_HOME") or Path(shutil.which("java")).resolve().parents[1]
    line = [
        Path(home, "bin/java"),
        *QUICK_JVM.split(),
        "-Xmx400m",
        "--add-opens=java.base/java.lang=ALL-UNNAMED",
        *java,
    ]
    line += ["-cp", f"{folder}/conf:{TOOLS}/hadoop/*:{TOOLS}/yarn/*", f"org.apache.hadoop.{kind}", *arguments]
    # A NodeManager hands these on to its containers.
    variables = {"JAVA_HOME": home, "SPARK_LOCAL_IP": "127.0.0.1", "AWS_EC2_METADATA_DISABLED": "true"}
    return Process(line, folder / f"{name}.log", HADOOP_CONF_DIR=folder / "conf", **variables)


@contextlib.contextmanager
def hdfs(folder):
    """Hadoop's NameNode and one DataNode."""
    if not any(TOOLS.glob("hadoop/hadoop-client-minicluster-*.jar")):
        raise NotInstalledError("Hadoop is absent; `scripts/install-servers hdfs` installs it")
    _need("hdfs_native", "hdfs")
    (port,) = free_ports(1)
    addresses = ("namenode.http-address", "datanode.address", "datanode.ipc.address", "datanode.http.address")
    settings = {f"dfs.{name}": "127.0.0.1:0" for name in addresses} | {
        "dfs.datanode.hostname": "127.0.0.1",
        "dfs.replication": 1,
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        "dfs.namenode.redundancy.considerLoad": "false",
        "dfs.namenode.file.close.num-committed-allowed": 1,  # spares each close a wait for the DataNode's report
    }
    url = f"hdfs://127.0.0.1:{port}"
    _write_site(folder, "core", {"fs.defaultFS": url, "hadoop.tmp.dir": folder})
    _write_site(folder, "hdfs", settings)
    _hadoop(folder, "format", "hdfs.server.namenode.NameNode", "-format").finish()
    with (
        _hadoop(folder, "namenode", "hdfs.server.namenode.NameNode") as namenode,
        _hadoop(folder, "datanode", "hdfs.server.datanode.DataNode") as datanode,
    ):
        wait_for(lambda: namenode.poll() is not None or "Processing first storage report" in namenode.output, datanode)
        assert namenode.poll() is None, namenode.output
        yield f"{url}/user", {}


@contextlib.contextmanager
def yarn(folder):
    """A ResourceManager and two NodeManagers, beside HDFS. Containers keep their logs in `folder`/node-N/logs."""
    if not any(TOOLS.glob("yarn/*.jar")):
        raise NotInstalledError("YARN is absent; `scripts/install-servers yarn` installs it")
    inherited = ["JAVA_HOME", "HADOOP_CONF_DIR", "PATH", "SPARK_LOCAL_IP", "AWS_EC2_METADATA_DISABLED"]
    inherited += [name for name in os.environ if name.startswith("OPENBLAS_")]  # these change the last bits of sums
    addresses = ("address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address")
    ports = dict(zip(addresses, free_ports(len(addresses)), strict=True))
    settings = {f"yarn.resourcemanager.{name}": f"127.0.0.1:{port}" for name, port in ports.items()}
    settings |= {f"yarn.nodemanager.{name}address": "127.0.0.1:0" for name in ("", "localizer.", "webapp.")}
    settings |= {
        "yarn.resourcemanager.hostname": "127.0.0.1",
        "yarn.nodemanager.hostname": "127.0.0.1",
        "yarn.nodemanager.local-dirs": "${node}/local",
        "yarn.nodemanager.log-dirs": "${node}/logs",
        "yarn.nodemanager.env-whitelist": ",".join(inherited),
        "yarn.nodemanager.user-home-dir": folder / "home",
        "yarn.nodemanager.disk-health-checker.enable": "false",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
        "yarn.nm.liveness-monitor.expiry-interval-ms": 20_000,  # a dead node is otherwise missed for ten minutes
        "yarn.scheduler.capacity.root.queues": "default",
        "yarn.scheduler.capacity.root.default.capacity": 100,
        "yarn.scheduler.capacity.maximum-am-resource-percent": 1,
    }
    _write_site(folder, "yarn", settings)
    with contextlib.ExitStack() as stack:
        url, _ = stack.enter_context(hdfs(folder))
        stack.enter_context(_hadoop(folder, "resourcemanager", "yarn.server.resourcemanager.ResourceManager"))
        nodes = []
        for name in ("node-0", "node-1"):
            nodes.append(_hadoop(folder, name, "yarn.server.nodemanager.NodeManager", java=[f"-Dnode={folder / name}"]))
            stack.enter_context(nodes[-1])
            stack.callback(kill_tree, nodes[-1].pid)  # each container has a process group of its own
        for node in nodes:
            wait_for(lambda node=node: "Registered with ResourceManager" in node.output, node)
        yield url, {"HADOOP_CONF_DIR": str(folder / "conf")}


@contextlib.contextmanager
def fuse(folder):
    """A folder mounted by rclone, which like other mounts of object stores has no hard links."""
    rclone, mount = _program("rclone", "rclone/bin", "fuse"), folder / "mount"
    if not (shutil.which("fusermount3") and os.access("/dev/fuse", os.W_OK)):
        raise NotInstalledError("FUSE 3 is absent")
    for each in (mount, folder / "behind"):
        each.mkdir()
    line = [rclone, "mount", folder / "behind", mount, "--config", "", "--cache-dir", folder / "cache"]
    with Process(line, folder / "rclone.log") as server:
        wait_for(mount.is_mount, server)
        try:
            yield str(mount), {}
        finally:
            subprocess.run(["fusermount3", "-uz", mount], check=True)


SERVERS = {server.__name__: server for server in (disk, s3, azure, hdfs, yarn, fuse)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, SERVERS[sys.argv[1]](Path(scratch)) as (url, variables):
        print(url, *(f"export {name}='{value}'" for name, value in variables.items()), sep="\n", flush=True)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()
