"""Whose rights root has on a path that other accounts can change, shown by `lull copy-env`."""
import os
import subprocess

import pytest

from harness import require, run_lull

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")

# None of these needs a name.
OWNER, OTHER, TEAM = 60001, 60002, 60003
PREPARE = f"""
    secret() {{ echo "A=$1" >"$2"; chown "$1" "$2"; chmod 600 "$2"; }}
    link() {{ ln -s "$2" "$3"; chown -h "$1" "$3"; }}
    OWNER={OWNER} OTHER={OTHER} TEAM={TEAM}
    chmod 755 .
    secret 0 roots; secret $OWNER owners; secret $OTHER others
    install -d -o $OWNER app
"""


@pytest.fixture
def copy(folder):
    """copy(SCRIPT) lets the script lay out files, and copies app/env. Gives the copy's text, or the error."""

    def copy(script):
        subprocess.run(["sh", "-ec", PREPARE + script], cwd=folder, check=True)
        (folder / "copy").write_text("the last copy")
        result = run_lull("copy-env", "root", "app/env", folder / "copy", cwd=folder)
        if result.returncode == 0:
            return (folder / "copy").read_text().strip()
        assert (folder / "copy").read_text() == "the last copy"
        return result.stderr

    return copy


@pytest.mark.parametrize("script, owner", [
    ("chown 0 app; secret 0 app/env", 0),
    ("chown 0 app; link 0 ../roots app/env", 0),
    ("chown 0:0 app; chmod 775 app; secret 0 app/env", 0),
    ("chown 0 app; chmod 1777 app; secret 0 app/env", 0),
    ("secret $OWNER app/env", OWNER),
    ("secret $OTHER app/env", OTHER),
    ("secret 0 app/env; chmod 644 app/env", 0),
    ("link $OWNER ../owners app/env", OWNER),
    ("link 0 ../owners app/env", OWNER),
    ("mv app 1; link 0 1 app; secret $OWNER 1/env", OWNER),
    ("chmod 700 .; secret $OWNER app/env", OWNER),
    ("chown 0:$TEAM app; chmod 2775 app; secret $OWNER app/env", OWNER),
    ("chown 0:$TEAM app; chmod 2775 app; secret 0 app/env; chmod 640 app/env", 0),
])
def test_root_reads_what_gives_nobody_more_than_they_had(copy, script, owner):
    assert copy(script) == f"A={owner}"


@pytest.mark.parametrize("script", [
    "link $OWNER ../roots app/env",
    'link $OWNER "$PWD/roots" app/env',
    "link $OWNER ../others app/env",
    "link 0 ../roots app/env",
    "ln roots app/env",
    "ln others app/env",
    "mv roots app/env",
    "link 0 roots indirect; link $OWNER ../indirect app/env",
    "link $OTHER others indirect; link $OWNER ../indirect app/env",
    "chmod 777 app; link $OTHER ../owners app/env",
    "chown 0 app; chmod 1777 app; link $OTHER ../roots app/env",
    "chown 0 app; chmod 777 app; link 0 ../roots app/env",
    "chown 0:$TEAM app; chmod 775 app; mv roots app/env",
    "chown 0:0 app; setfacl -m u:$OTHER:rwx app; mv roots app/env",
    "rmdir app; mkdir -m 700 closed; echo A=0 >closed/env; link $OWNER closed app",
    "link $OWNER /proc/self/maps app/env",
])
def test_root_lends_its_rights_to_no_link_and_no_renaming(copy, script):
    if "setfacl" in script:
        require("setfacl")
    assert "can change the way to it" in copy(script)


@pytest.mark.parametrize("script, complaint", [
    ("mkfifo app/env", "not a regular file"),
    ("link $OWNER /dev/zero app/env", "not a regular file"),
    ("mkdir app/env", "not a regular file"),
    ("truncate -s 1T app/env", "too large"),
    ("link $OWNER env app/env", "Too many levels"),
    ("true", "No such file"),
])
def test_root_neither_waits_nor_reads_without_end(copy, script, complaint):
    assert complaint in copy(script)


@pytest.mark.parametrize("script, is_granted", [
    ("link 0 web way", True),
    ("mv web app; link $OWNER web app/way; link 0 app/way way", True),
    ('mv web app; link $OWNER "$PWD/app/web" app/way; link 0 app/way way', True),
    ('chmod 777 web; link $OWNER ../web app/way; link 0 app/way way', True),
    ('setfacl -m u:$OWNER:rwx .; link 0 "$PWD/web" way', True),
    ("link $OWNER ../web app/way; link 0 app/way way", False),
    ('link $OWNER "$PWD/web" app/way; link 0 app/way way', False),
    ("chgrp $TEAM web; chmod 775 web; link $OWNER ../web app/way; link 0 app/way way", False),
    ("chmod 1777 .; link $OWNER web way", False),
])
def test_a_link_gets_no_grant_beyond_its_makers_folders(folder, script, is_granted):
    require("setfacl")
    settings = "mkdir -m 755 web; install -m 640 -g www-data /dev/null web/key; ln web/key key\n"
    subprocess.run(["sh", "-ec", PREPARE + settings + script], cwd=folder, check=True)
    result = run_lull("grant", "nobody", folder / "way")
    assert ("system.posix_acl_access" in os.listxattr(folder / "key")) == is_granted
    assert ("leads through a link" in result.stderr) == (result.returncode == 1) == (not is_granted)


def write_proxy_file(folder, script, *flags):
    subprocess.run(["sh", "-ec", PREPARE + "mkdir closed; touch closed/empty\n" + script],
                   cwd=folder, check=True)
    return run_lull("new", "untrusted", "--proxy-group", "root", *flags, "--connect", "/run/app.sock")


@pytest.mark.parametrize("name", ["empty", "missing", "deeper/missing"])
@pytest.mark.parametrize("strays", [False, True])
def test_root_writes_through_a_link_only_into_its_makers_folders(folder, name, strays):
    script = "link $OWNER ../closed app/way" if strays else "mv closed app; link $OWNER closed app/way"
    result = write_proxy_file(folder, script, "--root", folder, "--proxy-file", f"/app/way/{name}")
    written = [path for path in folder.glob("**/closed/**/*") if path.stat().st_size > 0]
    assert (result.returncode, bool(written)) == (1 if strays else 0, not strays), result.stderr


def test_a_proxy_file_that_has_become_a_link_to_a_file_of_roots_is_refused(folder):
    result = write_proxy_file(folder, "link $OWNER ../closed/empty app/site.conf",
                              "--dry-run", "--proxy-file", folder / "app/site.conf")
    assert result.returncode == 1 and "root does not follow it" in result.stderr
