"""OpenStack Swift with its S3 API, as one process on loopback. Debian's Python runs it: DIR PORT MEMCACHED_PORT."""

import logging
import sys
from pathlib import Path

import eventlet
from eventlet import wsgi
from swift.common import utils
from swift.common.http_protocol import SwiftHttpProtocol
from swift.common.ring import RingBuilder
from swift.common.wsgi import loadapp

LAYERS = ("account", "container", "object")
PROXY_CONFIGURATION = """
[pipeline:main]
pipeline = catch_errors gatekeeper cache listing_formats s3api tempauth bulk slo versioned_writes symlink proxy-server
[app:proxy-server]
use = egg:swift#proxy
account_autocreate = true
[filter:cache]
use = egg:swift#memcache
memcache_servers = 127.0.0.1:{memcached}
[filter:s3api]
use = egg:swift#s3api
[filter:tempauth]
use = egg:swift#tempauth
user_tests_operator = testing .admin
[filter:versioned_writes]
use = egg:swift#versioned_writes
allow_object_versioning = true
"""
PLAIN_FILTERS = ("catch_errors", "gatekeeper", "listing_formats", "bulk", "slo", "symlink")


def start_server(directory, name, listener, sections):
    config_path = directory / f"{name}.conf"
    config_path.write_text(
        f"[DEFAULT]\nswift_dir = {directory}\ndevices = {directory}\nmount_check = false\n{sections}"
    )
    return eventlet.spawn(wsgi.server, listener, loadapp(str(config_path)), protocol=SwiftHttpProtocol)


def main(directory, port, memcached):
    # Swift has no setting that keeps its log from the machine's syslog.
    utils.ThreadSafeSysLogHandler = lambda **_: logging.StreamHandler()
    utils.eventlet_monkey_patch()
    (directory / "disk").mkdir(parents=True)
    (directory / "swift.conf").write_text("[swift-hash]\nswift_hash_path_suffix = tests\n")
    utils.set_swift_dir(str(directory))
    for layer in LAYERS:
        listener, ring = eventlet.listen(("127.0.0.1", 0)), RingBuilder(part_power=1, replicas=1, min_part_hours=0)
        address = {"ip": "127.0.0.1", "port": listener.getsockname()[1]}
        ring.add_dev({"region": 0, "zone": 0, "device": "disk", "weight": 1, **address})
        ring.rebalance()
        ring.get_ring().save(str(directory / f"{layer}.ring.gz"))
        start_server(
            directory, layer, listener, f"[pipeline:main]\npipeline = server\n[app:server]\nuse = egg:swift#{layer}\n"
        )
    filters = "".join(f"[filter:{name}]\nuse = egg:swift#{name}\n" for name in PLAIN_FILTERS)
    start_server(
        directory,
        "proxy",
        eventlet.listen(("127.0.0.1", port)),
        PROXY_CONFIGURATION.format(memcached=memcached) + filters,
    ).wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
