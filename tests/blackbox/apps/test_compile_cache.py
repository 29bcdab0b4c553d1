"""Compiled code is kept between wakes, never runs once it is stale, and costs only time if damaged."""
import glob
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from harness import require, wait_for
from harness.sites import write_files

LONG_AGO = 1_000_000_000
VARIABLES = ["PYTHONPYCACHEPREFIX", "NODE_COMPILE_CACHE", "BOOTSNAP_CACHE_DIR", "PHP_INI_SCAN_DIR"]

PYTHON_SERVER = """
import _socket, os
import word
listener = _socket.socket(fileno=3)
while True:
    peer = _socket.socket(fileno=listener._accept()[0])
    name = peer.recv(65536).split()[1][1:].decode()
    peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + (os.environ.get(name, "-") if name else word.WORD).encode())
    peer.close()
"""
RUBY_SERVER = """
require "socket"
require "msgpack"
require "bootsnap/setup"
require File.expand_path("lib/word.rb")
listener = UNIXServer.for_fd(3)
loop do
  peer = listener.accept
  peer.readpartial(65536)
  peer.write("HTTP/1.0 200 OK\\r\\n\\r\\n#{WORD}")
  peer.close
end
"""
PHP_FILES = {"index.php": "<?php echo require 'lib/word.php';", "lib/word.php": "<?php return 'WORD';"}
PHP_ROUTE = "Root={code}\nScripts=*.php\nIndex=index.php"

# The program, the app's keys, its route's keys, and its files. The last of those says the word.
RUNTIMES = {
    "python": (sys.executable, "ExecStart={program} -S server.py\nEnvironment=PYTHONPATH=lib", "",
               {"server.py": PYTHON_SERVER, "lib/word.py": "WORD = 'WORD'"}),
    "ruby": ("ruby", "ExecStart=ruby server.rb", "",
             {"server.rb": RUBY_SERVER, "lib/word.rb": "WORD = 'WORD'"}),
    "php-cgi": ("php-cgi", "Protocol=fastcgi\nExecStart=php-cgi", PHP_ROUTE, PHP_FILES),
    "php-fpm": (max(glob.glob("/usr/sbin/php-fpm*"), default="php-fpm"),
                "Protocol=fastcgi\nExecStart={program}", PHP_ROUTE, PHP_FILES),
}


def let_the_file_clock_tick():
    """A file that has changed in the very tick of a wake counts as changed after it."""
    coarse = 5
    now = time.time()
    wait_for(lambda: time.clock_gettime(coarse) > now, "the clock of file times to move")


class Site:
    def __init__(self, folder, serve, runtime, keys, wrapper):
        program, app, route, self.files = RUNTIMES[runtime]
        require(program)
        self.code = folder / "code"
        self.home = folder / "state/cache/site"
        self.source = self.code / list(self.files)[-1]
        self.write(self.code, "one")
        config = f"[Route /]\nApp=site\n{route}\n[App site]\nWorkingDirectory={{code}}\n{app}\n{keys}"
        self.service = serve(config.format(code=self.code, program=program), on_demand=True,
                             arguments=["--state", folder / "state"],
                             wrapper=[*wrapper, "env", "--unset=PYTHONPYCACHEPREFIX"])

    def write(self, folder, word):
        """Whatever the word, each file has the same date and size."""
        write_files(folder, {name: text.replace("'WORD'", repr(word)) for name, text in self.files.items()})
        for name in self.files:
            os.utime(folder / name, (LONG_AGO, LONG_AGO))
        let_the_file_clock_tick()

    def visit(self, target="/"):
        """One wake, and the sleep after it."""
        response = self.service.get(target)
        assert response.status == 200, self.service.log
        assert self.service.stop() == 0
        return response.text

    def entries(self):
        """Those of the live cache, each with what tells it from a new one."""
        return {path: path.stat().st_ctime_ns for path in (self.home / "live").resolve().glob("*/**/*")
                if path.is_file() and path.suffix != ".ini"}

    def caches(self):
        return [path for path in self.home.glob("*") if path.name != "live"]


@pytest.fixture
def make_site(folder, serve):
    return lambda runtime="python", keys="", wrapper=(): Site(folder, serve, runtime, keys, wrapper)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_wake_uses_what_the_last_one_compiled_and_writes_nothing(make_site, runtime):
    site = make_site(runtime)
    assert site.visit() == "one"
    entries = {path: stamp for path, stamp in site.entries().items() if path.stat().st_size % 4096}
    assert entries and not list(site.code.rglob("__pycache__"))
    assert site.visit() == "one"
    assert site.entries().items() >= {path: stamp for path, stamp in entries.items()
                                      if path.name != "load-path-cache"}.items()


def rewrite_the_file(site):
    site.write(site.code, "two")


def swap_a_folder_that_was_made_earlier(site):
    (site.code / "lib").rename(site.code.parent / "old")
    (site.code.parent / "next/lib").rename(site.code / "lib")


def swap_the_working_directory(site):
    site.code.rename(site.code.parent / "old")
    (site.code.parent / "next").rename(site.code)


@pytest.mark.parametrize("runtime, change", [
    ("python", rewrite_the_file), ("python", swap_a_folder_that_was_made_earlier),
    ("python", swap_the_working_directory), ("php-cgi", rewrite_the_file),
    ("php-cgi", swap_a_folder_that_was_made_earlier), ("ruby", rewrite_the_file)])
@pytest.mark.parametrize("moment", ["asleep", "awake"])
def test_the_next_wake_runs_changed_code_that_has_kept_its_size_and_date(make_site, runtime, change, moment):
    site = make_site(runtime)
    site.write(site.code.parent / "next", "two")
    assert site.service.get().text == "one"
    if moment == "asleep":
        site.service.stop()
    change(site)
    if moment == "awake":
        site.service.stop()
    assert site.visit() == "two"


def test_code_that_exec_start_pre_changes_is_not_stale(make_site):
    site = make_site(keys="ExecStartPre=sh -c 'cp -p ../next/lib/word.py lib'")
    for word in "two", "six":
        site.write(site.code.parent / "next", word)
        assert site.visit() == word


@pytest.mark.parametrize("runtime", ["python", "php-fpm"])
def test_a_reload_fills_a_new_cache_and_deletes_the_old_one(make_site, runtime):
    site = make_site(runtime)
    assert site.service.get().text == "one"
    (old,) = site.caches()
    site.write(site.code, "two")
    assert site.service.reload().returncode == 0
    wait_for(lambda: len(site.caches()) == 1 and not old.exists(), "the old cache to go")
    site.service.stop()

    entries = site.entries()
    assert any("word" in path.name for path in entries)
    assert site.visit() == "two" and site.entries() == entries


def test_a_failed_reload_leaves_the_live_cache_and_no_other(make_site):
    site = make_site()
    site.visit()
    entries, config = site.entries(), site.service.config.read_text()
    site.service.start()
    site.service.config.write_text(config.replace("server.py", "missing.py"))
    assert site.service.reload().returncode != 0
    site.service.stop()
    assert site.entries() == entries and len(site.caches()) == 1


@pytest.mark.parametrize("edit", [lambda text: text + "\nCompileCache=no\n",
                                  lambda text: re.sub("(App[= ])site", r"\1other", text)],
                         ids=["turned off", "renamed"])
def test_no_cache_is_left_of_an_app_that_has_no_use_for_it(make_site, edit):
    site = make_site()
    site.visit()
    site.service.config.write_text(edit(site.service.config.read_text()))
    assert site.visit() == "one"
    assert not site.home.exists()


def test_a_variable_that_the_user_has_set_wins_and_the_others_lead_into_a_private_folder(make_site):
    site = make_site(keys="Environment=NODE_COMPILE_CACHE=/mine PYTHONPYCACHEPREFIX=")
    values = [site.service.get(f"/{name}").text for name in [*VARIABLES, "NODE_OPTIONS"]]
    (cache,) = site.caches()
    assert values == ["", "/mine", f"{cache}/ruby", f":{cache}/php.d", "-"]
    assert cache.stat().st_mode & 0o777 == 0o700
    assert (site.home.parent / "CACHEDIR.TAG").exists()


@pytest.mark.parametrize("command, keys, writes", [
    ("{program} -S server.py", "PYTHONDONTWRITEBYTECODE=1", False),
    ("env PYTHONDONTWRITEBYTECODE=yes {program} -S server.py", "", False),
    ("{program} -X utf8 -SB server.py", "", False),
    ("{program} -S server.py -B", "PYTHONDONTWRITEBYTECODE=0", True),
    ("{program} -S -Wignore::BytesWarning -m server -B", "", True)])
def test_a_python_that_may_write_nothing_keeps_its_packages_pyc_files(make_site, command, keys, writes):
    site = make_site(keys=f"Environment=LANG=C.UTF-8 {keys}\nExecStart=\nExecStart={command}")
    assert (site.visit("/PYTHONPYCACHEPREFIX") != "-", bool(site.entries())) == (writes, writes)


def test_compile_cache_no_sets_no_variable(make_site):
    site = make_site(keys="CompileCache=no")
    assert [site.service.get(f"/{name}").text for name in [*VARIABLES, "NODE_OPTIONS"]] == ["-"] * 5
    assert not site.home.parent.exists()


def cut_every_file(cache):
    for path in [path for path in cache.rglob("*") if path.is_file()]:
        os.truncate(path, path.stat().st_size // 2)


def change_the_word_and_keep_the_date(cache):
    for path in cache.rglob("word*"):
        before = path.stat()
        path.write_bytes(path.read_bytes().replace(b"one", b"bad"))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def put_files_in_place_of_its_folders(cache):
    for path in [path for path in cache.iterdir() if path.is_dir()]:
        shutil.rmtree(path)
        path.write_text("junk")


def delete_all(cache):
    shutil.rmtree(cache.parent.parent)


@pytest.mark.parametrize("runtime", ["python", "php-cgi"])
@pytest.mark.parametrize("damage", [cut_every_file, change_the_word_and_keep_the_date,
                                    put_files_in_place_of_its_folders, delete_all])
def test_a_damaged_cache_costs_only_time(make_site, runtime, damage):
    site = make_site(runtime)
    site.visit()
    damage(*site.caches())
    assert [site.visit(), site.visit()] == ["one", "one"]
    assert any("word" in path.name for path in site.entries())
    assert "starting it again" not in site.service.log


def test_a_start_that_damage_has_failed_is_repeated_for_the_request_that_waits(make_site):
    site = make_site()
    assert site.service.get().text == "one"
    cut_every_file(*site.caches())
    site.service.stop()
    assert site.visit() == "one"
    assert "starting it again with an empty compile cache" in site.service.log


def test_what_a_killed_server_has_not_indexed_is_not_trusted(make_site):
    site = make_site()
    assert site.service.get().text == "one"
    site.service.signal(signal.SIGKILL)
    site.service.wait_exit()
    change_the_word_and_keep_the_date(*site.caches())
    assert site.visit() == "one"


def test_it_is_cut_down_to_its_limit(make_site):
    site = make_site()
    site.service.get()
    (cache,) = site.caches()
    for number in range(3):
        os.truncate(write_files(cache / "node", {f"{number}": ""}) / f"{number}", 100 * 2**20 + 1)
    site.service.stop()
    assert len(list((cache / "node").iterdir())) == 2


@pytest.mark.parametrize("runtime", ["python", "php-cgi"])
@pytest.mark.parametrize("room", ["size=8M", "nr_inodes=3"])
def test_it_gives_way_on_a_disk_that_is_full_or_nearly_so(make_site, folder, runtime, room):
    (folder / "state").mkdir()
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    small_disk = [require("unshare"), "--mount", *as_root, "sh", "-c",
                  f'mount -t tmpfs -o {room} state "$0" && exec "$@"', folder / "state"]
    if subprocess.run([*small_disk, "true"]).returncode != 0:
        pytest.skip("cannot mount a tmpfs in a private namespace")
    site = make_site(runtime, wrapper=small_disk)
    assert site.visit() == "one"
    assert re.search("runs without a compile cache.*No space left", site.service.log)


def test_php_takes_no_old_code_from_the_disk_after_opcache_reset(make_site, folder):
    """Hosts that deploy with opcache_reset() have OPcache look at no date."""
    write_files(folder, {"php.ini": "opcache.validate_timestamps=0"})
    site = make_site("php-cgi", f"Environment=PHPRC={folder}")
    write_files(site.code, {"reset.php": "<?php opcache_reset();"})
    assert site.service.get().text == "one"
    site.source.write_text("<?php return 'two';")
    site.service.get("/reset.php")
    assert site.service.get().text == "two"


def test_node_writes_its_cache_although_sigterm_ends_it(serve, folder):
    """Versions before 22 have no cache, and must start all the same."""
    require("node")
    write_files(folder, {"a.js": "require('http').createServer((q, r) => r.end(typeof require('module')"
                                 ".flushCompileCache)).listen({ fd: 3 })"})
    service = serve(f"[Route /]\nApp=a\n[App a]\nExecStart=node {folder}/a.js",
                    arguments=["--state", folder / "state"])
    has_cache = service.get().text == "function"
    service.stop()
    entries = set((folder / "state/cache/a/live").glob("node/*/*"))
    assert bool(entries) == has_cache
    service.start().get()
    service.stop()
    assert set((folder / "state/cache/a/live").glob("node/*/*")) == entries
