"""`lull drill NAME`, and the short soak."""
import subprocess

import pytest

from harness import SOURCE
from harness.container import why_unavailable
from harness.drills import drill


@pytest.fixture
def site(container):
    """site(flags) creates a service of static files and returns its name."""
    name = "drilled"

    def site(*flags):
        container.run("lull", "new", name, "--proxy-group", "www-data", "--static", "/project/site", "--now",
                      *flags)
        return name

    yield site
    container.run("lull", "remove", name)
    container.run("rm", "-f", f"/etc/lull/{name}.conf")


@pytest.mark.parametrize("flags, action, evidence", [
    ([], "restart", "(lull) ended"),
    (["--action", "reload"], "reload", "generation"),
])
def test_a_sleeping_service_is_woken_and_passes(container, site, flags, action, evidence):
    result = drill(container, site(), *flags, "--cycles", 2)

    assert (result["verdict"], result["action"], result["cycles"]) == ("passed", action, 2)
    assert all(evidence in each["evidence"] for each in result["actions"])


@pytest.mark.parametrize("action", ["restart", "reload"])
def test_a_slow_upload_and_download_get_across_an_action(new, container, action):
    site = new(mirror=True)
    site.write("public/large", "x" * 2_000_000)
    site.configure(f"[Route /large]\nFile={site.folder}/public/large")
    site.lull("reload")
    result = drill(container, site.name, "--action", action, "--cycles", 1, "--method", "POST",
                   "--download", "/large", "--hold", "300ms")

    assert result["verdict"] == "passed", result
    assert result["held_uploads"] >= 1 and result["held_downloads"] >= 1


def test_an_idle_exit_is_awaited(container, site):
    result = drill(container, site("--idle", "500ms"), "--action", "idle")

    assert (result["verdict"], result["cycles"]) == ("passed", 1)
    assert result["actions"][0]["duration_ms"] >= 400


def test_an_idle_exit_that_does_not_come_is_no_pass(container, site):
    result = drill(container, site(), "--action", "idle", "--time-limit", "3s")

    assert (result["verdict"], result["cycles"]) == ("inconclusive", 0)
    assert "lower IdleTimeoutSec=" in result["reasons"][0]


def test_a_broken_deploy_is_no_pass_although_no_request_fails(container, site):
    name = site()
    assert container.get(name)[0] == 200
    container.write(f"/etc/lull/{name}.conf", "[Rout /]\n")
    result = drill(container, name, "--action", "reload")

    assert (result["verdict"], result["failed"]) == ("inconclusive", 0)
    assert f"`systemctl reload {name}.service` failed" in result["reasons"][0]


def test_restarting_the_socket_unit_is_caught(container, site):
    name = site()
    result = drill(container, f"--socket=/run/{name}/{name}.sock", "--cycles", 1,
                   "--exec", f"systemctl restart {name}.socket")
    assert (result["verdict"], result["socket_inode_changed"]) == ("failed", True)


def test_a_service_that_is_missing_or_stopped_is_named(container, site):
    assert "there is no unit absent.socket" in drill(container, "absent")["reasons"][0]

    name = site()
    container.systemctl("stop", f"{name}.socket")
    assert f"run `systemctl start {name}.socket` first" in drill(container, name)["reasons"][0]


@pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))
def test_the_short_soak():
    run = subprocess.run([SOURCE / "scripts/soak"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert all(f"| {action} | 10 |" in run.stdout for action in ["restart", "reload", "idle"])
