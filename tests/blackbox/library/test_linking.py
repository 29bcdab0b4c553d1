"""The installed library as a compiler and a linker see it."""
import json
import re
import shutil

import pytest

from harness import LULL, SOURCE, require
from harness.library import Installation, program, run

pytestmark = pytest.mark.plain

# A name may be added in a new version. None may ever be removed or moved.
EXPORTS = {"LULL_0.1": """
    add_header request_address request_body request_defer request_finish request_form request_header
    request_method request_param request_path request_peer request_peer_pidfd request_query respond respond_fd
    respond_stream respondf server_event server_free server_hold server_main server_new server_release
    server_route server_route_blocking server_set_hook server_set_limit stream_write
"""}
VERSIONED = {(f"lull_{name}", version) for version, names in EXPORTS.items() for name in names.split()}
FUNCTIONS = {name for name, _ in VERSIONED}
STRICT = ["-Wall", "-Wextra", "-Wno-unused-parameter", "-pedantic", "-Werror"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("installed"))


def symbols(*arguments):
    return {line.split()[2] for line in run("nm", "--defined-only", *arguments).splitlines()
            if len(line.split()) == 3}


def test_the_shared_library_exports_exactly_the_list(installed):
    library = installed.find("liblull.so")
    exported = symbols("--dynamic", library) - set(EXPORTS)
    assert exported == {f"{name}@@{version}" for name, version in VERSIONED}
    assert "[liblull.so.0]" in run("readelf", "--dynamic", library)


def test_nothing_needs_a_later_systemd_than_the_build_asks_for(installed):
    least = int(re.search(r"'libsystemd', version: '>= (\d+)'", (SOURCE / "meson.build").read_text())[1])
    for binary in LULL, installed.find("liblull.so"):
        needed = re.findall(r"LIBSYSTEMD_(\d+)", run("readelf", "--version-info", binary))
        assert max(map(int, needed)) <= least


def test_the_static_library_has_no_other_global_name(installed):
    assert symbols("--extern-only", installed.find("liblull.a")) == FUNCTIONS


def test_the_header_and_the_manual_declare_exactly_the_list(installed):
    header = installed.find("lull.h").read_text()
    manual = (SOURCE / "man/lull.3.scd").read_text()
    for text in [header, manual]:
        assert set(re.findall(r"^(?!typedef)\w[\w *]*[ *](lull_\w+)\(", text, re.MULTILINE)) == FUNCTIONS
    assert not [name for name in re.findall(r"(LULL_\w+) =", header) if name not in manual]
    assert "MHD" not in header and installed.find("lull.3").parent.name == "man3"


@pytest.mark.parametrize("compiler, language, standard",
                         [("cc", "c", "c99"), ("c++", "c++", "c++98"), ("c++", "c++", "c++20")])
def test_hello_builds_by_pkg_config(installed, serve, folder, compiler, language, standard):
    shutil.copy(SOURCE / "examples/hello.c", folder)
    run(require(compiler), "-x", language, f"-std={standard}", *STRICT, "-o", "hello", "hello.c",
        *installed.flags("--cflags", "--libs", "lull"), cwd=folder)
    assert serve(command=[folder / "hello"], env=installed.env).get("/hello").text == "hello\n"


def test_the_program_in_the_manual_works(installed, serve, folder):
    source = (SOURCE / "man/lull.3.scd").read_text().split("```")[1].replace("\\\\", "\\")
    run("cc", *STRICT, "-o", folder / "hello", "-x", "c", "-", *installed.flags("--cflags", "--libs", "lull"),
        input=source)
    assert serve(command=[folder / "hello"], env=installed.env).get("/hello/you").text == "hello, you\n"


def test_a_static_link_leaves_the_program_its_own_names(installed, serve, folder):
    (folder / "own.c").write_text("int buffer_append, server_main, loop_open;\n")
    (libraries,) = installed.flags("--variable=libdir", "libmicrohttpd")
    run("cc", "-o", folder / "hello", SOURCE / "examples/hello.c", folder / "own.c",
        f"-Wl,-rpath,{libraries}",
        *installed.flags("--cflags", "lull"), installed.libdir / "liblull.a", "-pthread",
        *installed.flags("--libs", "libsystemd", "libmicrohttpd"))
    assert "liblull" not in run("readelf", "--dynamic", folder / "hello")
    assert serve(command=[folder / "hello"]).get("/hello").text == "hello\n"


def test_a_second_server_inherits_no_hold(installed, folder):
    flags = installed.flags("--cflags", "--libs", "lull")
    run("cc", "-o", folder / "twice", "-x", "c", "-", *flags, input="""
        #include <lull.h>
        #include <signal.h>
        int main(int argc, char **argv) {
            for (int round = 0; round < 2; round++) {
                lull_server *server;
                if (lull_server_new(&server) < 0 || (round == 0 && lull_server_hold(server) < 0))
                    return 1;
                raise(SIGTERM);
                lull_server_main(server, argc, argv);
                lull_server_free(server);
            }
        }""")
    (folder / "own.conf").write_text("[Server]\nDrainTimeoutSec=100ms")
    log = run("sh", "-c", f"./twice -c own.conf --listen {folder}/sock 2>&1", cwd=folder, env=installed.env)
    assert (log.count("stopping"), log.count("cutting background work")) == (2, 1)


def test_notes_builds_by_its_own_meson_file(installed, serve, folder):
    notes = serve(command=[installed.build_notes(folder)], env=installed.env)
    assert notes.post("/notes", '{"text": "milk"}').json() == {"id": 1, "text": "milk"}


@pytest.mark.timeout(900)
def test_a_static_subproject_installs_nothing_into_its_parent(tsan_build):
    assert json.loads(run("meson", "introspect", "--installed", tsan_build)) == {}
    assert "liblull" not in run("readelf", "--dynamic", program("hello", tsan_build))


@pytest.mark.timeout(900)
def test_the_library_itself_is_instrumented_for_thread_sanitizer(tsan_build):
    assert "__tsan_write" in run("nm", "--undefined-only", tsan_build / "subprojects/lull/src/api/liblull.a")
