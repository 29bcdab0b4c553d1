"""A Debian 13 host with Podman, and images that are made from that host's own files."""
from .debian import root_with
from .host import Host

PACKAGES = ["podman", "crun", "catatonit", "passt", "nftables", "docker-registry", "postgresql", "python3",
            "libnss-systemd", "libmicrohttpd12t64", "iproute2", "procps"]

# The host is a container itself: it has no keyring and no pids controller.
CONTAINERS_CONF = "[containers]\nkeyring = false\npids_limit = 0\n"
MAKE_IMAGES = "/project/tests/apps/sites/images/make-images.sh"


def podman_root():
    return root_with("podman", PACKAGES, "trixie")


class PodmanHost(Host):
    """It has the images that tests/apps/sites/images/make-images.sh names."""

    def __init__(self):
        super().__init__(podman_root(), {})

    def __enter__(self):
        super().__enter__()
        try:
            self.write("/etc/containers/containers.conf", CONTAINERS_CONF)
            self.shell(MAKE_IMAGES)
        except BaseException:
            self.__exit__()
            raise
        return self

    def podman(self, *words, **options):
        return self.run("podman", *words, **options).stdout.strip()
