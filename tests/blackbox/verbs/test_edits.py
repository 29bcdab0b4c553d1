"""What becomes of a user's edits in `lull set` and `lull remove`, and of the files of released versions."""
import glob
import itertools
import os
import random
import shutil
import subprocess

import pytest

from harness import LULL, SOURCE, require, run_lull
from harness.formats import CASES
from harness.image import CONFIG, COPY, EDITS, LISTS, SOCKET, UNIT, Image

pytestmark = pytest.mark.plain  # it starts lull thousands of times

APP = ["--chdir", "/usr", "--app-listen", "fds", "--", "/bin/sh", "-c", "exit"]
SITE = str(SOURCE / "site")
JOB = "\n[Job clean]\nOnCalendar=daily\nExecStart=/bin/true\n"


@pytest.fixture
def roots(folder):
    return (Image(folder / str(number)) for number in itertools.count())


@pytest.fixture
def root(roots):
    return next(roots)


def add(root, line, unit=UNIT):
    section = "[Unit]\n" if line.startswith("After=") else "\n[Install]\n"
    root.edit(unit, section, f"{section}{line}\n" if section == "[Unit]\n" else f"{line}\n{section}")


def command_in(result):
    return "lull new" + result.stdout.split(": lull new")[1].split("\n")[0]


def is_closed(root):
    settings = root.settings()
    return (settings["PrivateNetwork"] == {"yes"} and settings["RestrictAddressFamilies"] == {"AF_UNIX"}
            and "any" in settings["IPAddressDeny"])


@pytest.mark.parametrize("case", [None, "1/outbound", "2/outbound"])
def test_a_network_with_a_filter_of_the_users_can_be_closed(root, case):
    root.unpack(case) if case else root.lull("new", "--network", "outbound", *APP)
    add(root, "IPAddressDeny=10.0.0.0/8")
    root.lull("set", "--network", "none", *APP)
    assert is_closed(root) and "10.0.0.0/8" in root.settings()["IPAddressDeny"]


@pytest.mark.parametrize("moved_before", [False, True])
def test_network_none_ends_the_edits_that_opened_it(root, moved_before):
    root.lull("new", *APP)
    root.edit(UNIT, "=AF_UNIX\nPrivateNetwork=yes\nIPAddressDeny=any\n", "=AF_UNIX AF_INET\n")
    if moved_before:
        opened = root.settings()
        assert root.lull("set").stderr == ""
        assert root.settings() == opened | {"PrivateNetwork": {"no"}}
    assert "AF_UNIX AF_INET" in root.lull("set", "--network", "none").stderr
    assert is_closed(root) and "AF_UNIX AF_INET" in root.saved()


def test_a_filter_in_place_of_lulls_ban_outlasts_the_ban(root):
    root.lull("new", *APP)
    root.edit(UNIT, "IPAddressDeny=any", "IPAddressDeny=10.0.0.0/8")
    root.lull("set", "--network", "outbound")
    assert root.settings()["IPAddressDeny"] == {"10.0.0.0/8"}


@pytest.mark.parametrize("line, flag", [
    ("PrivateNetwork=no", ["--network", "none"]), ("RestrictAddressFamilies=AF_INET", ["--network", "none"]),
    ("IPAddressDeny=", ["--network", "none"]), ("MemoryMax=1G", ["--memory-max", "64M"]),
])
def test_a_flag_that_a_drop_in_would_defeat_is_refused(root, line, flag):
    root.lull("new", "--network", "outbound", *APP)
    root.write(f"{UNIT}.d/override.conf", f"[Service]\n{line}\n")
    before = root.files()
    assert f"override.conf has {line}" in root.lull("set", *flag, status=1).stderr
    assert root.files() == before


@pytest.mark.parametrize("place", ["etc/systemd/system.control", "run/systemd/system.control",
                                   "run/systemd/system"])
def test_the_drop_ins_of_systemctl_count_too(root, place):
    root.lull("new", *APP)
    root.write(f"{place}/shop.service.d/50-MemoryMax.conf", "[Service]\nMemoryMax=1073741824\n")
    assert place in root.lull("set", "--memory-max", "64M", status=1).stderr


@pytest.mark.parametrize("value, network", [("true", "none"), ("off", "outbound")])
def test_a_drop_in_that_agrees_in_other_words_is_no_obstacle(root, value, network):
    root.lull("new", *APP)
    root.write(f"{UNIT}.d/override.conf", f"[Service]\nPrivateNetwork={value}\n")
    assert root.lull("set", "--network", network).stderr == ""


@pytest.mark.parametrize("old, new", [
    ("UMask=0077", "UMask=0027"), ("SystemCallFilter=~@privileged @resources\n", ""),
    ("SystemCallFilter=first_call", "SystemCallFilter=first_call own_call"),
])
def test_no_call_stays_allowed_because_of_an_edit(root, old, new):
    root.lull("new", "--allow-call", "first_call", *APP)
    root.edit(UNIT, old, new)
    root.lull("set", "--allow-call", "second_call")
    assert "second_call" in root.settings()["SystemCallFilter"]
    root.lull("set", "--unset", "allow-call")
    assert "_call" not in str(root.settings()) and new in root.saved()


def test_a_deleted_line_that_no_drop_in_can_hold_is_named(root):
    root.lull("new", *APP)
    root.edit(UNIT, "After=shop.socket\n", "")
    edited = root.files()[UNIT]
    result = root.lull("set")
    assert "the absence of After=shop.socket" in result.stderr and "/replaced/" in result.stdout
    assert root.saved() == edited


def test_a_unit_as_people_save_it_has_no_edits(root):
    root.lull("new", "--mail", *APP)
    before = root.in_force()
    root.edit(UNIT, "\n", "\r\n")
    root.edit(UNIT, "UMask=0077", "  UMask = 0077")
    assert root.lull("set").stderr == "" and root.in_force() == before


def test_a_flag_can_be_changed_in_its_home(roots):
    edited, fresh = next(roots), next(roots)
    edited.lull("new", *APP)
    edited.edit(UNIT, "Format=3\n", "Format=3\nNetwork=Outbound\n")
    edited.edit(CONFIG, "Listen=fds", "Listen=port")
    edited.lull("set")
    fresh.lull("new", "--network", "outbound", *APP[:3], "port", *APP[4:])
    assert edited.in_force() == fresh.in_force()


@pytest.mark.parametrize("line, complaint", [("Network=all", "or outbound"), ("Netwrok=none", "Netwrok=")])
def test_a_mistake_in_that_home_is_named(root, line, complaint):
    root.lull("new", "--with", "db", *APP)
    root.edit(UNIT, "Format=3\n", f"Format=3\n{line}\n")
    error = root.lull("set", status=1).stderr
    assert "shop.service: in [X-Lull]" in error and complaint in error
    root.lull("remove")
    assert line in root.saved() and root.in_force() == {}


@pytest.mark.parametrize("lost", [COPY, UNIT, "[X-Lull]"])
def test_what_was_deleted_is_written_again(root, lost):
    root.lull("new", "--network", "outbound", "--env", "A=1", "--idle", "1h", *APP)
    before = root.in_force()
    if lost == "[X-Lull]":
        root.write(UNIT, before[UNIT].split(lost)[0])
    else:
        (root.folder / lost).unlink()
    root.lull("set")
    assert root.in_force() == before and COPY in root.files()


def test_rules_in_a_policy_module_stay(root):
    name = "etc/lull/selinux/lull_shop.te"
    root.write("etc/selinux/config", "SELINUX=enforcing\n")
    root.lull("new", *APP)
    first, rest = root.files()[name].split("\n", 1)
    root.write(name, f"{first}\n# Mine.\n{rest}allow lull_shop_t etc_t:file write;\n")
    for change in ["--nap", "1h"], ["--idle", "1h"], ["--unset", "nap"]:
        assert "edits" not in root.lull("set", *change).stderr
        assert root.files()[name].endswith("# Mine.\nallow lull_shop_t etc_t:file write;\n")
        assert ("lull_service_naps" in root.files()[name]) == (change[0] != "--unset")


def test_set_follows_a_lull_that_has_moved(root, folder):
    moved = shutil.copy(LULL, folder / "lull")
    subprocess.run([moved, "new", "shop", "--root", root.folder, "--proxy-group", "web",
                    "--env-file", "/etc/shop.env", *APP], check=True, capture_output=True)
    assert root.lull("set").stdout.count("Wrote") == 3
    assert str(moved) not in str(root.files()) and root.saved() == ""


def fake_php(folder, version):
    """Returns the environment of a host that has only this version."""
    shutil.rmtree(folder / "php", ignore_errors=True)
    for name in f"bin/php{version}", f"sbin/php-fpm{version}":
        (folder / "php" / name).parent.mkdir(parents=True)
        shutil.copy("/bin/true", folder / "php" / name)
    (folder / "php/bin/php").symlink_to(f"php{version}")
    return os.environ | {"PATH": str(folder / "php/bin")}


@pytest.mark.parametrize("own", ["", " -d memory_limit=1G"])
def test_set_follows_an_upgrade_of_php(root, folder, own):
    common = ["shop", "--root", root.folder]
    run_lull("new", *common, "--proxy-group", "web", "--php", SITE, env=fake_php(folder, "8.2"))
    root.edit(CONFIG, "\nListen=stdin", f"{own}\nListen=stdin")
    before = root.files()[CONFIG]
    assert "Now:" in run_lull("set", *common, env=fake_php(folder, "8.4")).stdout
    assert root.files()[CONFIG] == before.replace("php-fpm8.2", "php-fpm8.4") != before


def test_a_site_outlives_its_version_of_php(serve, folder):
    real = max(glob.glob("/usr/sbin/php-fpm*"), default="php-fpm")
    require(real)
    (folder / "sbin").mkdir()
    (folder / "sbin/php-fpm8.10").symlink_to(real)
    for other in "php-fpm8.9", "php-fpm9.dpkg-new":
        (folder / "sbin" / other).symlink_to("/bin/false")
    (folder / "index.php").write_text("<?php echo 6 * 7;")
    service = serve(f"[App php]\nExecStart={folder}/sbin/php-fpm8.2\nProtocol=fastcgi\nListen=stdin\n"
                    f"[Route /]\nRoot={folder}\nApp=php")
    assert service.get("/index.php").text == "42"


@pytest.mark.parametrize("case", [None, "1/files", "2/files"])
@pytest.mark.parametrize("name", ["shop", "api"])
def test_an_app_of_the_users_beside_the_files_stays(root, folder, case, name):
    first, second = folder / "first", folder / "second"
    first.mkdir()
    second.mkdir()
    root.unpack(case, site=first) if case else root.lull("new", "--static", first)
    own = f"\n[App {name}]\nExecStart=/bin/true\nInstances=2\n\n[Route /api]\nApp={name}\n"
    root.write(CONFIG, root.files()[CONFIG] + own)
    before = root.files()[CONFIG]
    root.lull("set", "--static", second)
    assert root.files()[CONFIG] == before.replace(str(first), str(second))


def test_an_app_that_another_route_names_outlasts_its_flags(root):
    root.lull("new", *APP)
    root.write(CONFIG, root.files()[CONFIG] + "\n[Route /api]\nApp=shop\n")
    root.lull("set", "--static", SITE)
    assert "ExecStart=/bin/sh -c exit" in run_lull("check", "-c", root.folder / CONFIG, "--print").stdout


def test_the_users_lines_in_an_app_that_goes_are_saved_and_named(root):
    root.lull("new", *APP)
    root.edit(CONFIG, "Listen=fds\n", "Listen=fds\nExecDeploy=/bin/true\n")
    edited = root.files()[CONFIG]
    assert "ExecDeploy=/bin/true" in root.lull("set", "--static", SITE).stderr
    assert root.saved() == edited and run_lull("check", "-c", root.folder / CONFIG).returncode == 0


def test_a_variable_goes_from_every_line(root):
    root.lull("new", "--env", "D=1", "--env", "DD=2", *APP)
    root.edit(CONFIG, "Listen=fds\n", "Listen=fds\nEnvironment=D=0\nEnvironment='E=a b' \"D=3\" F=4\n")
    root.lull("set", "--unset", "env=D")
    assert [line for line in root.files()[CONFIG].splitlines() if "Environment" in line] == [
        "Environment='E=a b' F=4", "Environment=DD=2"]


@pytest.mark.parametrize("change", [["--unset", "env=D"], ["--env", "D=a b"]])
def test_a_drop_in_that_has_the_variable_too_is_named(root, change):
    root.lull("new", "--env", "D=1", *APP)
    root.write(f"{CONFIG}.d/mine.conf", "[App shop]\nEnvironment=DD=2 D=3\n")
    assert "mine.conf" not in root.lull("set", "--env", "E=1").stderr
    assert "mine.conf sets D too" in root.lull("set", *change).stderr


def test_the_command_that_remove_prints_brings_the_service_back(root):
    root.lull("new", "--env", "A=a secret", "--network", "outbound", *APP)
    root.write(CONFIG, root.files()[CONFIG] + JOB)
    root.edit(UNIT, "UMask=0077", "UMask=0027")
    config, settings = root.files()[CONFIG], root.settings()
    removed = root.lull("remove")
    assert "secret" not in removed.stdout and root.paste(command_in(removed)).returncode == 0
    assert (root.files()[CONFIG], root.settings()) == (config, settings)
    assert root.lull("set").stdout.startswith("Unchanged")


def test_a_pasted_command_without_the_value_of_a_variable_is_refused(root):
    root.lull("new", "--env", "A=1", *APP)
    pasted = root.paste(command_in(root.lull("remove")))
    assert pasted.returncode == 2 and "value in full" in pasted.stderr and root.files() == {}


@pytest.mark.parametrize("flags", [["--static", "@/public"], ["--php", "@"], ["--chdir", "@", "--", "true"],
                                   ["--chdir", "/", "--", "@/run"]], ids=" ".join)
def test_a_link_named_current_becomes_the_release_link(root, folder, flags):
    (folder / "releases/1/public").mkdir(parents=True)
    shutil.copy("/bin/true", folder / "releases/1/run")
    (folder / "current").symlink_to("releases/1")
    line = f"ReleaseLink={folder}/current"
    assert line in root.lull("new", *(flag.replace("@", f"{folder}/current") for flag in flags)).stdout
    assert f"{line}\n" in root.files()[CONFIG] and "ReleaseLink" not in root.lull("set").stdout

    (folder / "other/current").mkdir(parents=True)
    root.lull("set", "--static", folder / "other/current")
    assert "ReleaseLink" not in root.files()[CONFIG]
    assert line in root.lull("set", "--static", folder / "current").stdout


@pytest.mark.parametrize("edited", [False, True], ids=["plain", "edited"])
@pytest.mark.parametrize("case", CASES)
def test_a_released_service_is_imported_as_its_flags_and_edits(roots, folder, case, edited):
    (folder / "site/private").mkdir(parents=True)
    (folder / "site/index.php").touch()
    (folder / "site/private/.htaccess").write_text("Require all denied\n")
    old, fresh = next(roots), next(roots)
    flags = old.unpack(case, site=folder / "site")
    assert fresh.paste(" ".join(["lull new shop", *flags])).returncode == 0
    unit, socket = fresh.settings(), fresh.settings(SOCKET)
    if edited:
        old.edit(UNIT, "UMask=0077\n", "# Ours.\nUMask=0027\nEnvironment=TZ=UTC\n")
        old.edit(UNIT, "PrivateDevices=yes\n", "")
        old.edit(SOCKET, "Backlog=4096", "Backlog=128")
        old.write(CONFIG, old.files()[CONFIG] + JOB)
        unit |= {"UMask": {"0027"}, "PrivateDevices": {"no"}, "Environment": unit["Environment"] | {"TZ=UTC"}}
        socket |= {"Backlog": {"128"}}
    before = old.files()
    assert old.lull("proxy").stdout == fresh.lull("proxy").stdout and old.files() == before

    imported = old.lull("set")
    assert "edits of" not in imported.stderr and command_in(imported) == command_in(fresh.lull("set"))
    assert (old.settings(), old.settings(SOCKET)) == (unit, socket)
    assert old.files()[UNIT] == fresh.files()[UNIT] and before[UNIT] in old.saved()
    assert old.files()[CONFIG].endswith(JOB) == (EDITS in old.files()) == edited
    assert "Found in the site" not in old.files()[CONFIG] and "FileAccess" not in old.files()[CONFIG]
    assert {name for name in old.in_force() if "lull-edits" not in name} == set(fresh.in_force())
    assert old.lull("set").stdout.startswith("Unchanged")


@pytest.mark.parametrize("case, old, new", [
    row for format in "12" for row in [
        (f"{format}/app", "UMask", "MemoryDenyWriteExecute=yes\nProtectKernelTunables=yes\nUMask"),
        (f"{format}/app", "Families=AF_UNIX\n", "Families=AF_UNIX AF_INET AF_INET6 AF_NETLINK\n"),
        (f"{format}/app", "ExecStart=/usr/local/bin/lull", "ExecStart=/usr/bin/nice /usr/local/bin/lull"),
        (f"{format}/files", "ProcSubset=pid", "ProcSubset=all\nPrivateUsers=yes"),
        (f"{format}/outbound", "UMask", "IPAddressDeny=any\nIPAddressAllow=localhost 10.0.0.5\nUMask"),
        (f"{format}/outbound", "UMask", "SocketBindDeny=any\nUMask"),
    ]])
def test_an_edit_that_looks_like_a_line_of_lulls_is_imported_too(roots, case, old, new):
    edited, plain = next(roots), next(roots)
    for root in edited, plain:
        root.unpack(case)
    edited.edit(UNIT, old, new)
    own = {key: values for key, values in edited.settings().items() if plain.settings().get(key) != values}
    for root in edited, plain:
        assert "edits of" not in root.lull("set").stderr
    assert edited.settings() == plain.settings() | own


def test_a_call_that_a_released_unit_shares_with_an_edit_can_be_taken_away(root):
    root.unpack("2/everything")
    root.edit(UNIT, "SystemCallFilter=@resources", "SystemCallFilter=@resources @mount")
    root.lull("set")
    assert "@resources @mount" in root.lull("set", "--unset", "allow-call").stderr
    assert not [value for value in root.settings()["SystemCallFilter"] if value.startswith("@resources")]


@pytest.mark.parametrize("case", CASES)
def test_a_released_service_can_be_removed_as_it_is(root, case):
    root.unpack(case)
    assert "Before: lull new shop" in root.lull("remove").stdout
    assert root.in_force() == {}


# For the random test. A flag that is given again replaces its value, unless it is one of REPEATED.
APPS = [APP, ["--port", "3000", "--chdir", "/", "--", "/bin/sh"], ["--php", SITE],
        ["--static", SITE], ["--connect", "127.0.0.1:81"], ["--cgi", "/usr/bin/env"]]
VALUES = {"domain": ["a.example", "b.example"], "account": ["nobody"], "network": ["none", "outbound"],
          "writable": ["/srv/a", "/srv/b %c"], "allow-call": ["@resources", "mlock"], "with": ["db", "cache"],
          "memory-max": ["64M", "512M"], "idle": ["1h", "90"], "proxy-group": ["web", "other"],
          "env-file": ["/etc/a.env", "/etc/b.env"], "nap": ["8h"], "mail": [None],
          "htaccess": ["apache", "ignore"], "readable": ["/etc/a", "/etc/b %c$d"], "unit": ["web", "api"],
          "uses": ["one", "two"], "waiting-page": ["0", "2s"], "ready-path": ["/up"]}
REPEATED = {"writable", "allow-call", "with", "env-file", "readable", "uses"}

# The kinds of app that a flag goes with, where that is not all. A detail goes by itself with its kind.
PROCESSES = {"command", "php"}
PROGRAMS = PROCESSES | {"cgi"}
KINDS = {"env-file": PROGRAMS, "nap": PROCESSES, "mail": PROGRAMS, "htaccess": {"static", "php"},
         "readable": PROGRAMS | {"static"}, "unit": {"connect"}, "waiting-page": PROGRAMS | {"connect"},
         "ready-path": PROGRAMS | {"connect"}}
DETAILS = {"htaccess", "unit"}
GOVERNED = {"network": {"PrivateNetwork", "RestrictAddressFamilies", "IPAddressDeny"},
            "memory-max": {"MemoryMax"}}
ADDED = ["Nice=5", "Environment=TZ=UTC", "IPAddressDeny=10.0.0.0/8", "SystemCallFilter=~@mount",
         "ReadWritePaths=/srv/own", "After=other.service", "RestrictAddressFamilies=AF_INET", "UMask=0027",
         "MemoryMax=1G", "PrivateNetwork=no"]
DELETED = ["PrivateDevices=yes", "SystemCallFilter=~@privileged @resources", "IPAddressDeny=any"]


def as_words(flags):
    return [f"--{name}={value}" if value else f"--{name}"
            for name, values in flags.items() for value in values]


def with_edits(settings, added, deleted):
    settings = dict(settings)
    for key, value in (line.split("=", 1) for line in deleted):
        settings[key] = settings[key] - {value} if key in LISTS else {"no"}
    for key, value in (line.split("=", 1) for line in added):
        settings[key] = settings.get(key, set()) | {value} if key in LISTS else {value}
    return {key: values for key, values in settings.items() if values}


def with_neighbours(root):
    for name in VALUES["uses"]:
        root.write(f"etc/lull/{name}.conf", "")
    return root


def draw_change(draw, flags, app):
    """Changes `flags`, and returns the arguments of `lull set`, the flags given in them, and the app."""
    words, given = [], set()
    if draw.random() < 0.2:
        app = draw.choice(APPS)
        words = app
    kind = "command" if "--" in app else app[0][2:]
    unfit = {name for name, kinds in KINDS.items() if kind not in kinds}
    for name in unfit & DETAILS:
        flags.pop(name, None)
    drawn = draw.sample(sorted(set(VALUES) - unfit), draw.randrange(4))
    for name in sorted(unfit & set(flags)) + drawn:
        value = draw.choice(VALUES[name])
        if name in unfit or name != "proxy-group" and draw.random() < 0.4:
            flags.pop(name, None)
            words = [f"--unset={name}", *words]
        else:
            flags[name] = list(dict.fromkeys([*flags.get(name, []), value])) if name in REPEATED else [value]
            words = [*as_words({name: [value]}), *words]
            given.add(name)
    return words, given, app


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=pytest.mark.full if seed >= 2 else ())
                                  for seed in range(60)])
def test_the_units_are_those_of_the_printed_flags_and_the_users_lines(folder, seed):
    roots = (with_neighbours(Image(folder / str(number))) for number in itertools.count())
    draw, root = random.Random(seed), next(roots)
    flags, app, added, deleted, routes = {"proxy-group": ["web"]}, draw.choice(APPS), set(), set(), []
    root.lull("new", *app)
    plain = root.settings()
    for step in range(20):
        line = draw.choice(ADDED + DELETED + [None] * 6)
        if line in ADDED and line not in added:
            add(root, line)
            added.add(line)
        elif line in DELETED and f"\n{line}\n" in root.files()[UNIT] and line not in deleted:
            root.edit(UNIT, f"\n{line}\n", "\n")
            deleted.add(line)
        elif draw.random() < 0.3:
            routes.append(f"\n# Mine.\n[Route /own{step}]\nDeny=yes\n")
            root.write(CONFIG, root.files()[CONFIG] + routes[-1])

        words, given, app = draw_change(draw, flags, app)
        result, printed, meant = root.lull("set", *words), next(roots), next(roots)
        assert printed.paste(command_in(result)).returncode == 0
        meant.lull("new", *as_words(flags), *app)
        assert printed.files() == meant.files()

        # An edit may end only where the flags have changed lull's own lines, and then it is named.
        earlier, plain = plain, printed.settings()
        contested = {key for key in {*earlier, *plain} if earlier.get(key) != plain.get(key)}
        contested = contested.union(*(GOVERNED.get(name, ()) for name in given))
        ended = {line for line in added | deleted if f"{line}\n" in result.stderr}
        assert {line.split("=")[0] for line in ended} <= contested
        assert all(line in root.saved() for line in ended & added)
        added -= ended
        deleted = {line for line in deleted - ended
                   if line.split("=", 1)[1] in plain.get(line.split("=")[0], ())}

        assert root.settings() == with_edits(plain, added, deleted)
        assert all(route in root.files()[CONFIG] for route in routes)
        config = root.files()[CONFIG]
        for route in routes:
            config = config.replace(route, "")
        assert {name: text for name, text in root.in_force().items() if name != EDITS} | {CONFIG: config} \
            == printed.in_force()
