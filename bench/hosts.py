"""Times allowed `http` effects on one host and on three, which share a ledger in PostgreSQL.

--store names an empty database. The ledger stays in it afterwards. The server counts the requests.
"""

import itertools
import shutil
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from support import Rpc, Server, arguments, command, counting_server, payment, seconds, serving

ROUNDS = 3
NAMES = (f"invoice-{number}" for number in itertools.count())


def rate(hosts: list[Rpc], server: Server, count: int, at_once: int) -> float:
    """`at_once` is for each host."""
    each = count // len(hosts)
    shares = [[{"effect": payment(next(NAMES), f"{server.origin}/pay")} for _ in range(each)] for _ in hosts]
    with ThreadPoolExecutor(len(hosts)) as threads:
        took = seconds(lambda: list(threads.map(lambda host, it: host.each("effect.run", it, at_once), hosts, shares)))
    server.expect(each * len(hosts))
    return each * len(hosts) / took


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--store", required=True)
    parser.add_argument("--effects", type=int, default=900)
    options = parser.parse_args()
    with counting_server() as server, tempfile.TemporaryDirectory() as temporary, ExitStack() as running:
        first, *others = folders = [Path(temporary, name) for name in "abc"]
        rule = f"allow http:POST:{server.origin}/pay"
        command(options.sendonce, "init", "--dir", first, "--store", options.store, "--rule", rule)
        for folder in others:
            shutil.copytree(first, folder)
        hosts = [running.enter_context(serving(options.sendonce, folder)) for folder in folders]
        for number, at_once in itertools.product((1, 3), (1, 16)):
            median = statistics.median(rate(hosts[:number], server, options.effects, at_once) for _ in range(ROUNDS))
            print(f"{number} of the hosts, {at_once:2} at once on each: {median:,.0f} effects/s", flush=True)


if __name__ == "__main__":
    main()
