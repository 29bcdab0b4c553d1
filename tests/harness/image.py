"""A folder below which `lull new --root` makes the service shop."""
import subprocess

from .build import LULL, SOURCE, run_lull
from .formats import released_service

UNIT, SOCKET = "etc/systemd/system/shop.service", "etc/systemd/system/shop.socket"
CONFIG, COPY, EDITS = "etc/lull/shop.conf", "etc/lull/rendered/shop", f"{UNIT}.d/00-lull-edits.conf"

# In systemd, each line with one of these keys adds to a list, and an empty one clears it.
LISTS = {"After", "Documentation", "Environment", "ExecReload", "ExecStart", "InaccessiblePaths",
         "IPAddressAllow", "IPAddressDeny", "ListenStream", "ReadWritePaths", "RestrictAddressFamilies",
         "SystemCallFilter", "Wants"}


class Image:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()

    def lull(self, verb, *flags, name="shop", status=0):
        group = ["--proxy-group", "web"] if verb == "new" else []
        result = run_lull(verb, name, "--root", self.folder, *group, *flags)
        assert result.returncode == status, result.stderr
        return result

    def paste(self, command):
        """Runs a `lull new shop ...` that lull has printed."""
        command = command.replace("lull new shop", f"{LULL} new shop --root {self.folder}", 1)
        return subprocess.run(["sh", "-c", command], text=True, capture_output=True)

    def unpack(self, case, site=SOURCE / "site"):
        """Writes the files of a released version, and returns the flags that made them."""
        flags, files = released_service(case, "shop")
        for path, text in files.items():
            self.write(path[1:], text.replace("/srv/shop/site", str(site)))
        return [flag.replace("/srv/shop/site", str(site)) for flag in flags]

    def files(self):
        return {str(path.relative_to(self.folder)): path.read_bytes().decode()
                for path in self.folder.rglob("*") if path.is_file()}

    def in_force(self):
        """Without lull's copies."""
        return {name: text for name, text in self.files().items()
                if name != COPY and "/replaced/" not in name}

    def saved(self):
        return "".join(text for name, text in self.files().items() if "/replaced/" in name)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(text.encode())

    def edit(self, name, old, new):
        text = self.files()[name]
        assert old in text
        self.write(name, text.replace(old, new))

    def settings(self, unit=UNIT):
        """What systemd makes of a unit and its drop-ins: for each key, the values that count."""
        files, found = self.files(), {}
        for name in [unit, *sorted(name for name in files if name.startswith(f"{unit}.d/"))]:
            for line in files[name].split("[X-Lull]")[0].splitlines():
                if line and line[0] not in "#[":
                    key, value = line.split("=", 1)
                    found[key] = found.get(key, set()) | {value} if key in LISTS and value else {value}
        return {key: values - {""} if key in LISTS else values for key, values in found.items()
                if key not in LISTS or values != {""}}
