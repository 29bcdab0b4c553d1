"""What a client and the app agree on. A request's path tells the app what to do, so the app needs no dice."""
import hashlib
import zlib


class Order:
    """No dataclass, because that module would double the time that the app takes to start."""

    def __init__(self, name: str, behaviour: str, size: int, delay_ms: int = 0) -> None:
        self.name = name  # unique in a run
        self.behaviour = behaviour
        self.size = size  # of the answer's body
        self.delay_ms = delay_ms  # of each pause that the behaviour makes

    def path(self, app: str) -> str:
        return f"/{app}/{self.name}/{self.behaviour}/{self.size}/{self.delay_ms}"

    @staticmethod
    def from_target(target: str) -> "Order":
        """Any other target is lull's readiness check."""
        match target.partition("?")[0].split("/"):
            case ["", _, name, behaviour, size, delay_ms]:
                return Order(name, behaviour, int(size), int(delay_ms))
        return Order("probe", "plain", 0)


def content(name: str, size: int) -> bytes:
    """Bytes that belong to one name and never repeat, so that any swap, gap or overlap shows."""
    return hashlib.shake_128(name.encode()).digest(size)


def checksum(data: bytes) -> str:
    return f"{len(data)}-{zlib.crc32(data):08x}"


def head_checksum(method: str, target: str, cookie: str) -> str:
    return checksum(f"{method} {target} {cookie}".encode())
