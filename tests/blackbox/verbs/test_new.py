"""The files of `lull new` and `lull remove`, below --root. tests/systemd runs the services."""
import os
import resource
import signal

import pytest

from harness import require, run_lull

FILES = {"etc/systemd/system/shop.socket", "etc/systemd/system/shop.service", "etc/tmpfiles.d/shop.conf",
         "etc/lull/shop.conf", "etc/sysusers.d/lull-shop.conf"}
COPY = "etc/lull/rendered/shop"
SITE = ["--static", "/usr/lib/sysusers.d"]


@pytest.fixture
def root(folder):
    (folder / "root").mkdir()
    return folder / "root"


@pytest.fixture
def new(root):
    def new(*flags, name="shop", **options):
        return run_lull("new", name, "--root", root, "--proxy-group", "web", *flags, **options)

    return new


def contents(root):
    """Folders count too, with None."""
    return {str(path.relative_to(root)): path.read_text() if path.is_file() else None
            for path in root.rglob("*")}


def files(root):
    return {name for name, text in contents(root).items() if text is not None}


def test_it_writes_readable_files_and_names_them(new, root):
    result = new("--idle", "90", *SITE, preexec_fn=lambda: os.umask(0o077))
    assert result.returncode == 0
    assert files(root) == FILES | {COPY}
    assert all(f"# Wrote {root}/{name}\n" in result.stdout for name in FILES)
    assert {path.stat().st_mode & 0o777 for path in root.rglob("*")} == {0o644, 0o755}
    assert all(str(root) not in text for text in contents(root).values() if text)
    assert "d /run/shop 0710 root web" in contents(root)["etc/tmpfiles.d/shop.conf"]
    assert "IdleTimeoutSec=1min 30s" in run_lull("check", "-c", root / "etc/lull/shop.conf", "--print").stdout


def test_an_image_gets_the_account_too(new, root):
    require("systemd-sysusers")
    if os.geteuid() != 0:
        pytest.skip("accounts belong to root")
    (root / "etc").mkdir()
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    assert new(*SITE).returncode == 0
    name, *_, home, _ = contents(root)["etc/passwd"].splitlines()[1].split(":")
    assert (name, home) == ("lull-shop", "/var/lib/lull/shop")


def test_a_dry_run_prints_the_very_files_and_writes_none(new, root):
    printed = new("--dry-run", *SITE).stdout
    assert contents(root) == {}
    new(*SITE)
    assert all(contents(root)[name] in printed for name in FILES)


def test_nothing_is_replaced_without_force(new, root):
    new(*SITE)
    (root / "etc/lull/shop.conf").write_text("# mine")
    before = contents(root)
    refused = new("--static", "/usr/share/misc")
    assert (refused.returncode, refused.stdout) == (1, "") and "--force" in refused.stderr
    assert contents(root) == before

    forced = new("--force", "--static", "/usr/share/misc")
    assert "Root=/usr/share/misc\n" in contents(root)["etc/lull/shop.conf"]
    (copy,) = files(root) - FILES - {COPY}
    assert (forced.stdout.count("# Wrote"), contents(root)[copy]) == (1, "# mine")


@pytest.mark.parametrize("other", ["etc/systemd/system/shop.service", "usr/lib/systemd/system/shop.socket",
                                   "usr/lib/tmpfiles.d/shop.conf", "run/shop/shop.pid"])
def test_force_does_not_take_a_name_from_another_program(new, root, other):
    (root / other).parent.mkdir(parents=True)
    (root / other).write_text("# not lull's")
    refused = new("--force", *SITE)
    assert refused.returncode == 1 and "belongs to" in refused.stderr
    assert run_lull("remove", "shop", "--root", root).returncode == 1
    assert files(root) == {other}


def test_a_file_that_cannot_be_placed_takes_the_others_back(new, root):
    (root / "etc").mkdir()
    (root / "etc/lull").write_text("in the way")
    before = contents(root)
    failed = new(*SITE)
    assert failed.returncode == 1 and "etc/lull/shop.conf: Not a directory" in failed.stderr
    assert contents(root) == before


def test_running_out_of_room_leaves_the_old_files(new, root):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (8000, 8000))

    new(*SITE)
    before = contents(root)
    failed = new("--force", "--", "sh", "-c", "x" * 10000, preexec_fn=limit_file_size)
    assert failed.returncode == 1 and "nothing was changed" in failed.stderr
    assert contents(root) == before


@pytest.mark.parametrize("name", ["", "a b", "../up", "a.b", "a@b", "a%n", "é", "a\nb", "_a", "a" * 41])
def test_an_invalid_name_is_wrong_usage(new, root, name):
    for result in new(*SITE, name=name), run_lull("remove", name, "--root", root), run_lull("doctor", name):
        assert result.returncode == 2 and "not a service name" in result.stderr
    assert contents(root) == {}


@pytest.mark.parametrize("flags, status, complaint", [
    ([], 2, "--static DIR"),
    (["gunicorn", "shop:app"], 2, "after --"),
    (["--now", *SITE], 2, "--root"),
    (["--idle", "soon", *SITE], 2, "--idle takes"),
    (["--idle", "0", *SITE], 2, "--idle takes"),
    (["--network", "all", *SITE], 2, "none or outbound"),
    (["--proxy", "squid", *SITE], 2, "nginx, apache or caddy"),
    (["--domain", "a;b", *SITE], 2, "host name"),
    (["--user", "--account", "x", *SITE], 2, "runs as you"),
    (["--proxy-group", "a\nExecStartPre=x", *SITE], 1, "name of a group"),
    (["--account", "a b", *SITE], 1, "name of a user"),
    (["--writable", "/srv/a\nUser=root", *SITE], 1, "control character"),
    (["--static", "/absent"], 1, "/absent"),
    (["--", "absent-program"], 1, "absent-program"),
    (["--image", "--privileged"], 2, "--image takes a reference"),
    (["--image", "a", *SITE], 2, "only one of"),
    (["--image", "a", "--volume", "/srv/a:/data"], 2, "just a path in the container"),
    (["--image", "a", "--volume", "data"], 2, "just a path in the container"),
    (["--image", "a", "--volume", "/data/../.."], 2, "just a path in the container"),
    (["--image", "a", "--writable", "/srv"], 2, "give it a --volume"),
    (["--image", "a", "--user"], 2, "does not go with --user"),
    (["--image", "a"], 1, "does not go with --root"),
    (["--volume", "/data", *SITE], 2, "goes only with --image"),
])
def test_a_mistake_is_named_and_writes_nothing(new, root, flags, status, complaint):
    result = new(*flags)
    assert result.returncode == status and complaint in result.stderr
    assert contents(root) == {}


@pytest.mark.parametrize("proxy, length, warned", [("nginx", 46, False), ("nginx", 47, True),
                                                   ("caddy", 47, False)])
def test_a_host_name_that_nginx_would_refuse_gets_a_warning(new, proxy, length, warned):
    result = new("--proxy", proxy, *SITE, name="x" * (length - len(".localhost")))
    assert result.returncode == 0
    assert ("server_names_hash_bucket_size" in result.stderr) == warned


def test_files_out_of_reach_get_a_warning(new, folder):
    result = new("--static", folder)
    assert result.returncode == 0 and f"cannot reach {folder}: its sandbox hides /tmp" in result.stderr
    assert "may not write to /usr/share" in new("--force", "--writable", "/usr/share", *SITE).stderr


def test_an_unknown_program_gets_a_word_on_its_listener(new):
    assert "--app-listen port" in new("--chdir", "/usr", "--", "sh").stderr
    assert "--app-listen" not in new("--force", "--chdir", "/usr", "--app-listen", "port", "--", "sh").stderr


@pytest.mark.parametrize("proxy, line", [
    ("nginx", "server_name shop.example;"),
    ("apache", "ServerName shop.example"),
    ("caddy", "\nshop.example {"),
])
def test_the_domain_goes_into_the_snippet(new, proxy, line):
    assert line in new("--proxy", proxy, "--domain", "shop.example", *SITE).stdout


def test_remove_deletes_the_files_of_one_service_and_keeps_drop_ins(new, root):
    new(*SITE, name="shop2")
    others = files(root)
    new(*SITE)
    (root / "etc/lull/shop.conf.d").mkdir()
    (root / "etc/lull/shop.conf.d/mine.conf").write_text("")

    result = run_lull("remove", "shop", "--root", root)
    assert result.returncode == 0 and f"Kept {root}/etc/lull/shop.conf.d" in result.stdout
    assert files(root) == others | {"etc/lull/shop.conf.d/mine.conf"}
    assert "no service shop" in run_lull("remove", "shop", "--root", root).stderr
