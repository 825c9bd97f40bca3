"""A real PgBouncer in transaction mode, in front of a private cluster."""

import os
import shutil
import socket
import subprocess
from contextlib import contextmanager

from tests.support.postgres import SUPERUSER, server_account, server_directory
from tests.support.waiting import free_port, wait_for


@contextmanager
def pgbouncer(database):
    """Yields a dsn. After each transaction the server connection is wiped, so no session state survives."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        raise RuntimeError("PgBouncer is missing. Run `sudo apt-get install pgbouncer`.")
    directory, port = server_directory("outage-pgbouncer-"), free_port()
    (directory / "users").write_text(f'"{SUPERUSER}" ""\n', encoding="utf-8")
    (directory / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={database.cluster.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n"
        "server_reset_query = DISCARD ALL\nserver_reset_query_always = 1\n",
        encoding="utf-8",
    )
    for path in directory.iterdir():
        path.chmod(0o644)

    def listening():
        assert process.poll() is None, "PgBouncer has ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process = subprocess.Popen([program, "--quiet", "pgbouncer.ini"], cwd=directory, **server_account())
    try:
        wait_for(listening)
        yield f"postgresql://{SUPERUSER}@127.0.0.1:{port}/{database.name}"
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(directory)
