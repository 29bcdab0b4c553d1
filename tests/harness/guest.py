"""A Debian guest under QEMU that enforces SELinux, with no network and a shell on its second serial port.

It is of this machine's release. With LULL_TEST_POLICY=whole it has all of the distribution's policy modules.
A subclass can add packages, memory and a second disk, or leave SELinux off.
"""
import base64
import inspect
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from . import debian
from .build import require
from .debian import chroot, run

# Seconds, for a guest that is emulated on a busy machine.
PATIENCE = 600

RELEASE = debian.own_release()

PACKAGES = [
    "base-files", "base-passwd", "bash", "coreutils", "curl", "dash", "dbus", "findutils", "grep", "gunicorn",
    "libc-bin", "?name(^libmicrohttpd12)", "libnss-systemd", "mount", "nginx-light", "nodejs", "php-cgi",
    "sed", "selinux-policy-default", "selinux-policy-dev", "systemd-sysv", "util-linux",
]

# The distribution has over 300 modules, which take minutes to link under emulation. These are the ones for
# what runs in the guest, a second confined daemon, and what the base module cannot do without.
POLICY_MODULES = "base apache unconfined memcached getty xdg xserver"
if os.environ.get("LULL_TEST_POLICY") == "whole":
    POLICY_MODULES = "$(cat .modules)"

# Unpacking is six times as fast as installing. This stands in for the packages' own scripts.
CONFIGURE = f"""
cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group
printf '%s: files systemd\\n' passwd group > /etc/nsswitch.conf
echo 'messagebus:x:101:101::/:/bin/false' >> /etc/passwd
echo 'messagebus:x:101:' >> /etc/group
systemd-id128 new > /etc/machine-id
ln -s gawk /usr/bin/awk
ln -s /usr/bin/php-cgi?.* /usr/bin/php-cgi
ln -s /run /var/run
ldconfig
gunicorn --version  # leaves the byte code of what it imports
rm -rf /usr/share/doc /usr/share/locale /usr/share/man /var/cache/apt /var/lib/apt
printf 'SELINUX=enforcing\\nSELINUXTYPE=default\\n' > /etc/selinux/config
echo bzip-blocksize=0 >> /etc/selinux/semanage.conf
cd /usr/share/selinux/default
semodule -n -X 100 $(printf ' -i %s.pp.bz2' {POLICY_MODULES})
"""

# An administrator's shell. Each line in is a script and each line out its result, both in base64.
SHELL = """
stty raw -echo
echo ready
while read -r script; do
    base64 -d <<< "$script" > /root/script
    (set -e; source /root/script) < /dev/null 2>&1 | base64 -w 0
    echo " ${PIPESTATUS[0]}"
done
"""
SHELL_UNIT = """
[Unit]
Wants=dbus.service nginx.service sockets.target
After=dbus.service nginx.service

[Service]
ExecStart=bash -c 'exec bash /root/shell <> /dev/ttyS1 >&0'
SELinuxContext=unconfined_u:unconfined_r:unconfined_t:s0-s0:c0.c1023
"""
# The kernel logs denials in order but not at once, so one more is caused and awaited.
READ_DENIALS = """
runcon system_u:system_r:httpd_t:s0 /root/last-denial 2> /dev/null || true
until log=$(dmesg) && [[ $log == *last-denial* ]]; do :; done
dmesg --read-clear
"""
# The guest's clock counts instructions. By the real one, a busy host would leave it time only for timers.
CLOCK = "shift=0"
# With norandmaps, QEMU translates a program once instead of each time that it runs.
KERNEL_OPTIONS = [
    "norandmaps", "init_on_alloc=0", "systemd.show_status=error",
    "root=/dev/nvme0n1", "rw", "console=ttyS0", "quiet", "panic=-1", "mitigations=off", "cryptomgr.notests",
    "sysctl.kernel.printk_ratelimit=0", "log_buf_len=4M",
    "systemd.unit=shell.service", "systemd.mask=ldconfig.service", "systemd.mask=systemd-sysusers.service",
    "systemd.mask=systemd-journal-catalog-update.service",
    # With a compile cache, each new Python service would first compile Python's own library.
    "systemd.setenv=PYTHONPYCACHEPREFIX=",
]


def build_base(folder, packages):
    root = folder / "root"
    for name in ["bin", "sbin", "lib", "lib64"]:
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    debian.bootstrap(root, RELEASE, "--variant=extract", "--skip=check/empty",
                     "--include=" + ",".join(packages))
    chroot(root, CONFIGURE)

    # This kernel has NVMe and ext4 built in, so it needs neither modules nor an initrd.
    package = re.search(r"Depends: (\S+)", run("apt-cache", "depends", "linux-image-cloud-amd64"))[1]
    run("apt-get", "download", package, cwd=folder)
    extract = "dpkg-deb --fsys-tarfile *.deb | tar -xO --wildcards './boot/vmlinuz-*' > kernel; rm *.deb"
    run("sh", "-ec", extract, cwd=folder)


class Guest:
    """Change `root` at will, then boot(). close() ends the guest; `folder` is the caller's to remove."""

    name = "selinux"
    packages = PACKAGES
    enforces = True
    memory = disk_size = "1G"
    spare_disk_size = None  # of an empty /dev/nvme0n2

    def __init__(self, folder):
        recipe = [self.packages, CONFIGURE, inspect.getsource(build_base)]
        self.base = debian.cached(f"{self.name}-{RELEASE}", recipe,
                                  lambda base: build_base(base, self.packages))
        self.folder = Path(folder)
        self.root = self.folder / "root"
        self.qemu = self.line = None
        run("cp", "-a", self.base / "root", self.root)
        self.write("/root/shell", SHELL)
        self.write("/etc/systemd/system/shell.service", SHELL_UNIT)
        self.write("/root/last-denial", "", 0o755)

    def write(self, path, text, mode=0o644):
        """Makes a file before the boot."""
        path = self.root / path.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)

    def boot(self):
        self._make_disk()
        security = ["security=selinux", "enforcing=1"] if self.enforces else ["security=apparmor"]
        ours, theirs = socket.socketpair()
        with ours, theirs, open(self.folder / "console", "w") as console:
            self.qemu = subprocess.Popen([
                "qemu-system-x86_64", "-accel", "tcg", "-icount", CLOCK, "-m", self.memory, "-nodefaults",
                "-nic", "none", "-display", "none", "-no-reboot", "-kernel", self.base / "kernel",
                "-append", " ".join([*KERNEL_OPTIONS, *security]), *self._disk_options(),
                "-chardev", f"socket,id=shell,fd={theirs.fileno()}", "-serial", "stdio",
                "-serial", "chardev:shell",
            ], pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, stdout=console, stderr=console)
            ours.settimeout(PATIENCE)
            self.line = ours.makefile("rwb")
        assert self._read_line() == b"ready\n"

    def _make_disk(self):
        # Labelling happens inside, because only there do the tools match the policy.
        if self.enforces:
            chroot(self.root, """
                cd /etc/selinux/default
                setfiles -F -m -e /proc -c policy/policy.* contexts/files/file_contexts /
            """)
        run("mkfs.ext4", "-q", "-O", "^has_journal", "-d", self.root, self.folder / "disk", self.disk_size)
        if self.spare_disk_size:
            run("truncate", "--size", self.spare_disk_size, self.folder / "spare")

    def _disk_options(self):
        options = ["-device", "nvme,serial=lull"]
        for name in ["disk", "spare"] if self.spare_disk_size else ["disk"]:
            options += ["-drive", f"id={name},file={self.folder}/{name},format=raw,if=none,cache=unsafe",
                        "-device", f"nvme-ns,drive={name}"]
        return options

    def _read_line(self):
        try:
            line = self.line.readline()
        except TimeoutError:
            line = None
        assert line, "the guest does not answer:\n" + (self.folder / "console").read_text(errors="replace")
        return line

    def attempt(self, script):
        """Runs a script as root, up to its first failure, and returns (status, output)."""
        self.line.write(base64.b64encode(script.encode()) + b"\n")
        self.line.flush()
        output, status = self._read_line().split(b" ")
        return int(status), base64.b64decode(output).decode(errors="replace")

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script} gave {status}:\n{output}"
        return output

    def denials(self):
        """What SELinux has denied since the last call, to anyone."""
        lines = re.findall(".*(?:avc: +denied|op=security_).*", self.run(READ_DENIALS))
        return [line for line in lines if "last-denial" not in line]

    def close(self):
        if self.qemu:
            self.qemu.kill()
            self.qemu.wait()
            self.line.close()


def require_guests():
    if os.geteuid() != 0:
        pytest.skip("making a guest needs root")
    for program in ["mmdebstrap", "mkfs.ext4", "qemu-system-x86_64"]:
        require(program)
