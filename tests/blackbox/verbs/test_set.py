"""The files of `lull set`, `lull proxy` and `lull new --force`, below --root."""
import itertools

import pytest

from harness import run_lull
from harness.image import CONFIG, EDITS, UNIT, Image

APP = ["--chdir", "/usr", "--app-listen", "fds", "--", "sh", "-c", "echo $HOME 100% 'a b'"]
FLAGS = [
    ["--domain", "a.example", "--domain", "*.b.example"],
    ["--proxy", "caddy"],
    ["--account", "nobody"],
    ["--network", "outbound"],
    ["--writable", "/srv/a b%c"],
    ["--readable", "/etc/a b%c$d"],
    ["--allow-call", "@resources"],
    ["--mail"],
    ["--memory-max", "512M"],
    ["--idle", "90"],
    ["--waiting-page", "1500ms"],
    ["--always-on"],
    ["--with", "postgresql@15-main"],
    ["--env", "A=\"1\" $2\n"],
    ["--env-file", "/etc/shop $x.env"],
    ["--ready-path", "/up?x=%20"],
    ["--replace", "stop-first"],
]


@pytest.fixture
def roots(folder):
    return (Image(folder / str(number)) for number in itertools.count())


@pytest.fixture
def root(roots):
    return next(roots)


@pytest.mark.parametrize("flag", FLAGS, ids=lambda flag: flag[0])
def test_set_and_unset_give_the_files_that_new_would(roots, flag):
    others = [word for other in FLAGS if other != flag for word in other]
    changed, fresh = next(roots), next(roots)
    changed.lull("new", *others, *APP)
    without = changed.files()
    changed.lull("set", *flag)
    fresh.lull("new", *others, *flag, *APP)
    assert changed.files() == fresh.files() != without

    changed.lull("set", "--unset", flag[0][2:])
    assert changed.files() == without


def test_every_flag_can_be_set_around_edits(roots):
    edited, fresh = next(roots), next(roots)
    for root, flags in (edited, []), (fresh, sum(FLAGS, [])):
        root.lull("new", *flags, *APP)
        root.edit(UNIT, "UMask=0077\n", "# Ours.\nUMask=0027\nNice=5\n")
        root.edit(UNIT, "PrivateDevices=yes\n", "")
        root.edit(CONFIG, "[Route /]\n", "[Route /admin]\n; closed\nDeny=yes\n\n[Route /]\n")
        root.lull("set")
    before = edited.in_force()
    for flag in FLAGS:
        assert "override" not in edited.lull("set", *flag).stderr
    assert edited.in_force() == fresh.in_force()
    assert edited.files()[EDITS].endswith("[Service]\n# Ours.\nUMask=0027\nNice=5\nPrivateDevices=no\n")
    assert "; closed\nDeny=yes" in edited.files()[CONFIG]
    assert run_lull("check", "-c", edited.folder / CONFIG).stderr.count("\n") == 1  # the copy of --env-file

    edited.lull("set", *(f"--unset={flag[0]}" for flag in FLAGS))
    assert edited.in_force() == before


@pytest.mark.parametrize("off", [["--unset", "nap"], ["--nap", "0"]], ids=" ".join)
def test_a_nap_comes_and_goes_around_edits(roots, off):
    flags = [word for flag in FLAGS if flag != ["--always-on"] for word in flag]
    changed, fresh = next(roots), next(roots)
    for root, nap in (changed, []), (fresh, ["--nap", "480min"]):
        (root.folder / "etc/selinux").mkdir(parents=True)
        (root.folder / "etc/selinux/config").write_text("SELINUX=enforcing\n")
        root.lull("new", *flags, *nap, *APP)
        root.edit(UNIT, "UMask=0077\n", "# Ours.\nUMask=0027\nEnvironment=TZ=UTC\n")
        root.edit(CONFIG, "App=shop\n", "App=shop\n\n[Route /admin]\nDeny=yes\n")
        root.lull("set")
    without = changed.in_force()
    assert not [name for name, text in without.items() if "Nap" in text or "Delegate" in text]

    assert "--writable '/srv/a b%c' --readable" in changed.lull("set", "--nap", "8h").stdout
    assert changed.in_force() == fresh.in_force()
    assert "NapSec=8h\n" in changed.files()[CONFIG] and "Delegate=memory\n" in changed.files()[UNIT]
    assert "lull_service_naps(lull_shop)" in changed.files()["etc/lull/selinux/lull_shop.te"]
    assert changed.lull("set").stdout.startswith("Unchanged")

    changed.lull("set", *off)
    assert changed.in_force() == without


def test_a_nap_that_was_written_by_hand_gets_its_cgroup(root):
    root.lull("new", *APP)
    root.edit(CONFIG, "[App shop]\n", "[App shop]\nNapSec=1h\n")
    root.lull("set", "--nap", "1h")
    assert root.files()[CONFIG].count("NapSec=") == 1 and "Delegate=memory\n" in root.files()[UNIT]

    drop_in = root.folder / f"{CONFIG}.d/nap.conf"
    drop_in.parent.mkdir()
    drop_in.write_text("[App shop]\nNapSec=2h\n")
    root.lull("set", "--unset", "nap")
    assert "Delegate=memory\n" in root.files()[UNIT]
    drop_in.unlink()
    root.lull("set")
    assert "Delegate" not in root.files()[UNIT]


@pytest.mark.parametrize("flags, words", [
    (["--nap", "soon", *APP], "--nap takes a span"),
    (["--nap", "1h", "--always-on", *APP], "never idle"),
    (["--nap", "1h", "--static", "/usr"], "--nap goes only with"),
    (["--nap", "1h", "--connect", "127.0.0.1:81"], "--nap goes only with"),
])
def test_a_nap_that_could_never_begin_is_refused(root, flags, words):
    assert words in root.lull("new", *flags, status=2).stderr
    assert root.files() == {}


@pytest.mark.parametrize("address, more", [("127.0.0.1:81", {"10.88.0.0/15"}), ("[::1]:81", set()),
                                           ("@web", set())])
def test_connect_reaches_past_loopback_only_where_podman_may_need_it(root, address, more):
    root.lull("new", "--connect", address)
    assert root.settings()["IPAddressAllow"] == {"localhost"}
    root.write("usr/bin/podman", "")
    root.lull("set")
    assert root.settings()["IPAddressAllow"] == {"localhost", *more}


def test_the_kind_of_app_can_change(roots):
    changed = next(roots)
    changed.lull("new", "--static", "/usr/share/misc")
    for app in [APP, ["--php", "/usr/share/misc"], ["--connect", "127.0.0.1:81"],
                ["--cgi", "/usr/bin/env"], ["--static", "/usr/share/misc", "--htaccess", "ignore"],
                ["--connect", "/run/x.sock"], ["--unit", "web", "--connect", "/run/x.sock"],
                ["--port", "3000", "--chdir", "/", "--", "sh"],
                ["--static", "/usr/lib/sysusers.d"]]:
        fresh = next(roots)
        fresh.lull("new", *app)
        changed.lull("set", *app)
        assert changed.files() == fresh.files()
        assert changed.lull("set").stdout.startswith("Unchanged")


def test_a_config_as_people_save_it_is_changed_in_place(root):
    root.lull("new", *APP)
    root.edit(CONFIG, "IdleTimeoutSec=5min", "  idletimeoutsec = 600")
    root.edit(CONFIG, "Listen=fds\n", "Listen=fds\nEnvironment=A=1 \\\n  'B=2 3' C=4\n")
    root.edit(CONFIG, "\n", "\r\n")
    root.edit(CONFIG, "# Part", "\ufeff# Part")
    (root.folder / CONFIG).chmod(0o640)

    result = root.lull("set", "--idle", "1h", "--env", "A=5", "--unset", "env=C")
    printed = run_lull("check", "-c", root.folder / CONFIG, "--print").stdout
    variables = " ".join(line[12:] for line in printed.splitlines() if line.startswith("Environment="))
    assert sorted(variables.replace('"B=2 3"', "B").split()) == ["A=5", "B"]
    assert printed.count("IdleTimeoutSec=1h") == 2 and "idletimeoutsec = 600" in result.stderr
    assert (root.folder / CONFIG).stat().st_mode & 0o777 == 0o640


def test_a_drop_in_that_outranks_the_flag_is_named(root):
    root.lull("new", *APP)
    (root.folder / f"{CONFIG}.d").mkdir()
    (root.folder / f"{CONFIG}.d/mine.conf").write_text("[Server]\nIdleTimeoutSec=1s")
    assert "mine.conf sets it to 1s" in root.lull("set", "--idle", "1h").stderr


@pytest.mark.parametrize("flags, status, complaint", [
    (["--unset", "idel"], 2, "did you mean idle?"),
    (["--unset", "writable=/srv"], 2, "has no --writable /srv"),
    (["--unset", "static"], 2, "give one of"),
    (["--env", "A=1"], 2, "goes only with"),
    (["--env", "A", *APP], 2, "NAME=VALUE"),
    (["--port", "3000"], 2, "only with --image REF or -- COMMAND"),
    (["--port", "70000", "--", "sh"], 2, "1 to 65535"),
    (["--port", "80", "--", "sh"], 1, "from 1024 up"),
    (["--memory-max", "512"], 2, "such as 512M"),
    (["--with", "a b"], 2, "name of a unit"),
    (["--with", "shop"], 1, "own name"),
    (["--with", "getty@"], 1, "is a template"),
    (["--unset", "static", "--unit", "web"], 2, "--unit needs --connect"),
    (["--unit", "web"], 2, "--unit goes only with --connect"),
    (["--unit", "web", "--with", "web", "--connect", "127.0.0.1:81"], 1, "is the app"),
    (["--uses", "shop"], 1, "the service itself"),
    (["--uses", "../x"], 2, "the name of a service"),
    (["--uses", "nothing"], 1, "no such service"),
    (["--allow-call", "~read"], 2, "system call"),
    (["--connect", "http://localhost:80"], 2, "HOST:PORT"),
    (["--connect", "/run/shop/shop.sock"], 1, "own socket"),
    (["--connect", "192.0.2.1:80"], 1, "--network outbound"),
    (["--force"], 2, "unknown flag"),
])
def test_a_mistake_is_named_and_changes_nothing(root, flags, status, complaint):
    root.lull("new", "--static", "/usr/share/misc")
    before = root.files()
    assert complaint in root.lull("set", *flags, status=status).stderr
    assert root.files() == before


def test_an_idle_time_that_could_not_count_is_refused(root):
    root.lull("new", "--always-on", "--connect", "/run/x.sock")
    assert "--unset always-on" in root.lull("set", "--idle", "1h", status=2).stderr
    assert "--idle 1h" in root.lull("set", "--idle", "1h", "--unset", "always-on").stdout


def test_a_domain_is_the_same_in_any_letter_case(roots):
    typed, clean = next(roots), next(roots)
    typed.lull("new", "--domain", "A.Example", "--domain", "a.example", "--domain", "b.example", *APP)
    typed.lull("set", "--unset", "domain=B.EXAMPLE")
    clean.lull("new", "--domain", "a.example", *APP)
    assert typed.files() == clean.files()


def test_a_dry_run_shows_only_what_would_change(root):
    root.lull("new", *APP)
    before = root.files()
    printed = root.lull("set", "--dry-run", "--idle", "1h").stdout
    assert root.files() == before and printed.count("Would write") == 1 and "IdleTimeoutSec=1h" in printed


@pytest.mark.parametrize("verb", ["set", "proxy", "remove"])
def test_a_later_format_and_an_unknown_name_are_refused(root, verb):
    assert "no service shop" in root.lull(verb, status=1).stderr
    root.lull("new", *APP)
    root.edit(UNIT, "Format=3", "Format=4")
    assert "newer lull" in root.lull(verb, status=1).stderr


def test_force_says_what_it_drops_and_keeps_a_copy(root):
    root.lull("new", "--network", "outbound", "--with", "db", "--env", "TOKEN=s3cret", "--idle", "2h", *APP)
    root.edit(CONFIG, "App=shop\n", "App=shop\n[Route /admin]\nDeny=yes\n")
    root.edit(UNIT, "PrivateDevices=yes\n", "")
    (root.folder / CONFIG).chmod(0o640)
    before = root.files()

    forced = root.lull("new", "--force", "--idle", "1h", *APP)
    for loss in ["--network outbound --with db.service --env TOKEN=", "[Route /admin]", "Deny=yes",
                 "absence of PrivateDevices=yes"]:
        assert loss in forced.stderr
    assert "--idle 2h" in forced.stdout and "s3cret" not in forced.stdout + forced.stderr
    (copy,) = (root.folder / "etc/lull/replaced/shop").iterdir()
    assert str(copy) in forced.stdout and (copy / CONFIG).stat().st_mode & 0o777 == 0o640
    assert [(copy / name).read_text() for name in (UNIT, CONFIG)] == [before[UNIT], before[CONFIG]]
    assert not (root.folder / "etc/systemd/system/db.service.d/lull-shop.conf").exists()
    assert "drops" not in root.lull("new", "--force", "--idle", "1h", *APP).stderr


def test_force_keeps_all_of_a_config_that_is_not_text(root):
    root.lull("new", *APP)
    saved = root.files()[CONFIG].encode("utf-16")
    (root.folder / CONFIG).write_bytes(saved)
    root.lull("new", "--force", *APP)
    (copy,) = (root.folder / "etc/lull/replaced/shop").iterdir()
    assert (copy / CONFIG).read_bytes() == saved


def test_env_files_come_and_go_in_an_edited_unit(roots):
    changed, one, two = next(roots), next(roots), next(roots)
    for root, names in (changed, "a"), (one, "b"), (two, "ab"):
        root.lull("new", *(f"--env-file=/etc/{name}.env" for name in names), *APP)
        root.edit("etc/systemd/system/shop.env.service", "TimeoutStartSec=10", "TimeoutStartSec=20")
        root.lull("set")
    changed.lull("set", "--env-file", "/etc/b.env")
    assert changed.in_force() == two.in_force()
    changed.lull("set", "--unset", "env-file=/etc/a.env")
    assert changed.in_force() == one.in_force()


def test_names_that_differ_only_in_letter_case_are_refused(root):
    root.lull("new", "--static", "/usr/share/misc")
    assert "letter case" in root.lull("new", "--static", "/usr/share/misc", name="Shop", status=1).stderr


def test_remove_takes_all_that_the_flags_added(root):
    root.lull("new", *sum(FLAGS, []), *APP)
    assert "proxy's configuration" in root.lull("remove").stdout
    assert root.files() == {}


@pytest.mark.parametrize("name", [CONFIG, UNIT])
def test_remove_keeps_a_copy_of_an_edited_file(root, name):
    root.lull("new", "--idle", "1h", *APP)
    root.edit(name, "\n[", "\n# Mine.\n[")
    edited = root.files()[name]
    said = root.lull("remove").stdout
    ((copy, text),) = root.files().items()
    assert text == edited and str(root.folder / copy) in said and "--idle 1h" in said


@pytest.mark.parametrize("line", ["Environment=KEY=secret", "ReadyPath=/up"])
def test_remove_keeps_an_edit_that_a_flag_could_have_made(root, line):
    root.lull("new", *APP)
    root.edit(CONFIG, "\n\n[Route /]", f"\n{line}\n\n[Route /]")
    root.lull("remove")
    (text,) = root.files().values()
    assert line in text


def test_set_follows_a_renamed_app(roots):
    changed, fresh = next(roots), next(roots)
    for root, flags in (changed, []), (fresh, ["--env", "A=1"]):
        root.lull("new", *flags, *APP)
        root.edit(CONFIG, "[App shop]", "[App web]")
        root.edit(CONFIG, "App=shop", "App=web")
    assert "--static" not in changed.lull("set", "--env", "A=1").stdout
    assert changed.in_force() == fresh.in_force()


def test_set_refuses_a_config_that_does_not_show_its_app(root):
    root.lull("new", *APP)
    root.edit(CONFIG, "[App shop]", "[App web]")
    before = root.files()
    assert "names no [App]" in root.lull("set", "--idle", "1h", status=1).stderr
    assert root.files() == before
