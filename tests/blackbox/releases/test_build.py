"""`lull build`: what it takes for an archive, and how it runs ExecBuild=. tests/systemd has the sandbox."""
import gzip
import random
import subprocess
import tarfile

import pytest

from harness import LULL, PATIENCE, require, run_lull
from harness.archives import archive, member
from harness.build import environment

FILES = {"BZh.txt": "first", "a/b/" + "long" * 40: "second", "run": "#!/bin/sh\n",
         "noise": random.Random(1).randbytes(150_000).hex()}
WHOLE = archive(FILES)


@pytest.fixture
def release(folder):
    (folder / "release").mkdir()
    return folder / "release"


@pytest.fixture
def command(folder, release):
    def command(keys=""):
        config = folder / "a.conf"
        config.write_text(f"[Server]\nReleaseLink={folder}/current\n[App web]\nExecStart=true\n{keys}\n")
        return [LULL, "build", "-c", config, release]

    return command


@pytest.fixture
def build(command):
    """build(archive, keys) gives the exit status, the output and the errors."""

    def build(data, keys="", **variables):
        result = subprocess.run(command(keys), input=data, capture_output=True, timeout=PATIENCE,
                                env=environment(variables))
        return result.returncode, result.stdout.decode(), result.stderr.decode()

    return build


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def compress(program, data):
    return subprocess.check_output([require(program), "-1"], input=data)


@pytest.mark.parametrize("program", [None, "gzip", "bzip2", "xz", "zstd"])
def test_an_archive_is_unpacked_whatever_its_compression(build, release, program):
    assert build(compress(program, WHOLE) if program else WHOLE) == (0, f"unpacking into {release}\n", "")
    assert contents(release) == FILES
    assert (release / "run").stat().st_mode & 0o100


@pytest.mark.parametrize("maker", ["tar -c --format=gnu .", "tar -cz --format=posix .", "tar -c -b 1 .",
                                   "tar -c -b 2048 .", "git archive HEAD", "git archive --format=tgz HEAD"])
def test_the_archives_of_tar_and_git_are_taken(build, folder, release, maker):
    source = folder / "source"
    source.mkdir()
    commit = "git init -q; git add .; git -c user.name=a -c user.email=a@example.org commit -qm a"
    subprocess.run(["tar", "-x"], input=WHOLE, cwd=source, check=True)
    data = subprocess.check_output(f"{commit if 'git' in maker else ':'}; {maker}", shell=True, cwd=source)
    assert build(data)[0] == 0
    assert contents(release) == FILES


def test_a_size_may_stand_only_in_the_pax_header(build, release):
    """As that of every file of 8 GiB or more does."""
    large = member("large")
    large.pax_headers = {"comment": "15 size=1\n" * 100, "size": "1024", "mtime": "1.5"}
    assert build(large.tobuf(tarfile.PAX_FORMAT) + b"x" * 1024 + WHOLE)[0] == 0
    assert contents(release) == {"large": "x" * 1024, **FILES}


END = len(WHOLE.rstrip(b"\0"))


@pytest.mark.parametrize("data", [
    *(WHOLE[:size] for size in [100, 512, 1024, 1500, 100_000, END, END + 511 - (END + 511) % 512]),
    gzip.compress(WHOLE)[:50_000], gzip.compress(WHOLE)[:-1], gzip.compress(WHOLE[:1024]),
], ids=len)
def test_a_stream_that_is_cut_anywhere_is_refused(build, release, data):
    status, _, errors = build(data, "ExecBuild=touch built")
    assert status == 1 and "cut short" in errors
    assert not (release / "built").exists()


@pytest.mark.parametrize("data, cause", [
    (b"", "the input is empty"),
    (b"<html>404</html>" * 100, "not a tar archive"),
    (gzip.compress(b"<html>404</html>" * 100), "not a tar archive"),
    (b"PK\3\4" + bytes(range(256)) * 4, "a zip file"),
    (WHOLE[:1024] + b"?" + WHOLE[1025:], "damaged at byte 1024"),
    (WHOLE + WHOLE, "more follows the end"),
    (archive({}, member("pipe", tarfile.FIFOTYPE)), "pipe in the archive is a device or a pipe"),
    (archive({}, member("disk", tarfile.BLKTYPE)), "disk in the archive is a device or a pipe"),
    (gzip.compress(member("huge", size=3 << 30).tobuf() + bytes(1 << 20)), "holds more than 2G"),
    (member("huge", size=9 << 30).tobuf(tarfile.PAX_FORMAT), "holds more than 2G"),
    (member("huge", size=1 << 70).tobuf(tarfile.GNU_FORMAT), "holds more than 2G"),
    (archive({"a/" * 1_000_001 + "b": ""}), "more than 1000000 files and folders"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_what_is_no_good_archive_is_refused_with_the_cause(build, data, cause):
    status, _, errors = build(data)
    assert status == 1 and cause in errors


@pytest.mark.parametrize("folder_name, warns", [("shop-1.0", True), ("public", False)])
def test_a_folder_around_all_files_is_pointed_out(build, folder, folder_name, warns):
    output = build(archive({f"{folder_name}/a": ""}), f"WorkingDirectory={folder}/current/public")[1]
    assert ("all files lie in" in output) == warns


def test_a_sparse_file_counts_with_its_whole_size(build, folder):
    with open(folder / "sparse", "wb") as file:
        file.truncate(3 << 30)
    assert build(subprocess.check_output(["tar", "-cS", "sparse"], cwd=folder))[0] == 1


@pytest.mark.parametrize("way", ["dots", "absolute", "link", "relative link", "hard link"])
def test_nothing_outside_the_folder_is_written(build, folder, way):
    outside = folder / "outside"
    outside.mkdir()
    (outside / "file").write_text("mine")
    data = {
        "dots": archive({"../outside/file": "theirs"}),
        "absolute": archive({f"{outside}/file": "theirs"}),
        "link": archive({"way/file": "theirs"}, member("way", tarfile.SYMTYPE, outside)),
        "relative link": archive({"way/file": "theirs"}, member("way", tarfile.SYMTYPE, "../outside")),
        "hard link": archive({"way": "theirs"}, member("way", tarfile.LNKTYPE, outside / "file")),
    }[way]
    assert build(data, TAR_OPTIONS="--absolute-names --overwrite")[0] == (0 if way == "absolute" else 1)
    assert contents(outside) == {"file": "mine"} and (outside / "file").stat().st_nlink == 1


def test_commands_run_in_order_in_the_new_folder_and_no_path_leads_to_the_old(build, folder, release):
    tool = '#!/bin/sh\necho "$(pwd) $1 $DATA"; cat; printf "a\\rb\\033[2J" >&2\n'
    keys = (f"WorkingDirectory={folder}/current/public\nEnvironment=DATA={folder}/current/data\n"
            f"ExecBuild=mv made bin\nExecBuild=tool {folder}/current/x")
    data = archive({"made/tool": tool, "other": ""})
    assert build(data, keys, PATH=f"{folder}/current/bin:/usr/bin:/bin") == (0, f"""\
unpacking into {release}
running ExecBuild= of app web
  {release} {release}/x {release}/data
  a
  b\\x1b[2J
""", "")


@pytest.mark.parametrize("keys, cause", [
    ("ExecBuild=sh -c 'exit 3'", "ExecBuild=sh exited with status 3"),
    ("ExecBuild=sh -c 'kill -9 $$$$'", "ExecBuild=sh was killed by SIGKILL"),
    ("ExecBuild=no-such-tool", "no-such-tool"),
    ("ExecBuild=true && false", "sh -c"),
    ("ExecBuild=sleep 600\nDeployTimeoutSec=100ms", "took longer than DeployTimeoutSec=100ms"),
    ("ExecBuild=yes\nDeployTimeoutSec=100ms", "took longer than DeployTimeoutSec=100ms"),
])
def test_a_command_that_fails_ends_the_build(build, release, keys, cause):
    status, _, errors = build(WHOLE, f"{keys}\nExecBuild=touch later")
    assert status == 1 and cause in errors
    assert not (release / "later").exists()


def test_output_comes_while_the_command_runs_and_what_it_leaves_behind_is_not_waited_for(command, release):
    script = "#!/bin/sh\necho begun; until [ -e go ]; do sleep 0.01; done\n" \
             "(until [ ! -e go ]; do sleep 0.01; done) &\n"
    with subprocess.Popen(command("ExecBuild=./script"), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env=environment()) as process:
        process.stdin.write(archive({"script": script}))
        process.stdin.close()
        assert [process.stdout.readline() for _ in range(3)][-1] == b"  begun\n"
        (release / "go").touch()
        assert process.wait(PATIENCE) == 0


def test_a_section_that_only_builds_is_no_app_for_a_route(folder):
    config = folder / "a.conf"
    site = f"[App tool]\nExecBuild=true\n[App web]\nExecStart=true\n[Route /]\nRoot={folder}\n"
    config.write_text(site + "App=web\n")
    printed = run_lull("check", "-c", config, "--print").stdout
    assert "ExecBuild=true" in printed
    config.write_text(printed)
    assert run_lull("check", "-c", config, "--print").stdout == printed
    for more, cause in [("App=tool", "only builds"), ("[App tool]\nExecDeploy=true", "nothing to run")]:
        config.write_text(site + more)
        assert cause in run_lull("check", "-c", config).stderr
