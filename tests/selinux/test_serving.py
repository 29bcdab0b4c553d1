"""What must work under the policy, and without a single denial, which the guest fixture checks."""
import pytest

from harness import wait_for
from harness.guest import PATIENCE

MODULES = {"app": "lull_app", "my-site": "lull_my__site", "probe": "lull_probe", "chat": "lull_chat",
           "wiki": "lull_wiki"}


def label(name):
    return f"system_u:system_r:{MODULES[name]}_t:s0"


def main_pid(guest, name):
    return int(guest.run(f"systemctl show -P MainPID {name}"))


def test_the_boot_denies_nothing_that_concerns_lull(guest):
    assert [line for line in guest.boot_denials if "lull" in line] == []


def test_nginx_gets_the_welcome_page(guest):
    status, body = guest.get("app")
    assert status == 200 and "<html" in body


def test_nginx_gets_each_release_of_a_site_with_an_awkward_path(guest):
    assert guest.get("my-site") == (200, "first release")
    guest.run("""
        cd /srv/USER*
        mkdir releases/2
        printf second > releases/2/index.html
        ln -sfn releases/2 current
        lull reload my-site
    """)
    assert guest.get("my-site") == (200, "second")


@pytest.mark.parametrize("name", ["probe", "chat", "wiki"], ids=["python", "node", "php"])
def test_nginx_gets_an_answer_from_an_app_in_the_domain_of_its_service(guest, name):
    assert guest.get(name) == (200, label(name))


@pytest.mark.parametrize("name", MODULES)
def test_every_process_of_a_service_carries_its_label(guest, name):
    assert guest.get(name)[0] == 200
    processes = f"/sys/fs/cgroup/system.slice/{name}.service/cgroup.procs"
    labels = guest.run(f"cat $(printf '/proc/%s/attr/current ' $(< {processes}))")
    assert set(labels.strip("\0").split("\0")) == {label(name)}


def test_files_carry_the_types_of_their_service(guest):
    assert guest.get("probe")[0] == 200
    types = {
        "$(command -v lull)": "lull_exec_t",
        "/run/probe": "lull_probe_runtime_t",
        "/run/probe/probe.sock": "lull_probe_runtime_t",
        "/run/lull/probe/control": "lull_probe_private_t",
        "/etc/lull/probe.conf": "lull_probe_conf_t",
        "/srv/probe/probe.py": "lull_probe_content_t",
        "/srv/uploads": "lull_probe_state_t",
        "/var/lib/lull/probe/": "lull_probe_state_t",
        "/srv/USER*/releases/1/index.html": "lull_my__site_content_t",
        "/srv": "var_t",
    }
    assert {path: guest.type_of(path) for path in types} == types


@pytest.mark.parametrize("target", ["/write?$STATE_DIRECTORY/file", "/write?/srv/uploads/file",
                                    "/write?/tmp/file", "/hold"])
def test_an_app_keeps_state_and_runs_helpers(guest, target):
    assert guest.get("probe", target) == (200, "done")


@pytest.mark.parametrize("name", [pytest.param("my-site", marks=pytest.mark.full), "wiki"])
def test_reload_restart_idle_exit_and_wake(guest, name):
    assert guest.get(name)[0] == 200
    first = main_pid(guest, name)
    guest.run(f"systemctl reload {name}; lull status {name}")
    assert guest.get(name)[0] == 200 and main_pid(guest, name) == first

    guest.run(f"systemctl restart {name}")
    assert guest.get(name)[0] == 200 and main_pid(guest, name) != first

    drop_ins = f"/etc/lull/{name}.conf.d"
    guest.run(f"mkdir {drop_ins}; printf '[Server]\\nIdleTimeoutSec=1\\n' > {drop_ins}/idle.conf; "
              f"restorecon -R {drop_ins}; lull reload {name}")
    wait_for(lambda: guest.run(f"sleep 1; systemctl show -P ActiveState {name}") == "inactive\n",
             "the idle exit", PATIENCE)
    guest.run(f"rm -r {drop_ins}")
    assert guest.get(name)[0] == 200


def test_a_secret_of_roots_reaches_the_app_and_is_renewed_by_lull_set_and_by_systemd(guest):
    assert guest.get("probe", "/variable?SECRET") == (200, "one")
    assert guest.run("systemctl is-active helper") == "active\n"
    for value, command in [("two", "lull set probe --idle 2h"), ("three", "systemctl reload probe")]:
        guest.run(f"echo SECRET={value} > /root/probe.env; {command}")
        assert guest.get("probe", "/variable?SECRET") == (200, value)
    for path in ["/etc/lull/probe.conf", "/run/lull/probe.env/root/probe.env"]:
        assert guest.type_of(path) == "lull_probe_conf_t"


def test_a_unit_is_held_for_the_app_and_for_a_command(guest):
    guest.run("lull pause probe; ! systemctl is-active helper")
    guest.run("lull wake probe -- systemctl is-active helper; lull resume probe")
    assert guest.get("probe")[0] == 200 and guest.run("systemctl is-active helper") == "active\n"


def test_a_service_reaches_the_one_that_it_uses(guest):
    script = "require('net').connect('/run/my-site/my-site.sock', () => process.exit(0))"
    guest.run(f'systemctl restart my-site.socket; lull exec chat -- node -e "{script}"')


def test_an_app_binds_a_fixed_port(guest):
    guest.run("systemctl stop chat; lull set chat --port 3000")
    assert guest.get("chat") == (200, label("chat"))


def test_the_contexts_hold_where_the_policy_looks_run_up_as_var_run(guest):
    labels = guest.run("""
        cp /etc/selinux/default/contexts/files/file_contexts /root/contexts
        echo /run /var/run > /root/contexts.subs_dist
        matchpathcon -n -f /root/contexts /run/probe/probe.sock /run/lull/probe /run/lull/probe.env
    """)
    types = [label.split(":")[2] for label in labels.split()]
    assert types == ["lull_probe_runtime_t", "lull_probe_private_t", "lull_probe_conf_t"]


def test_a_connection_passes_through_the_descriptor_store(guest):
    assert guest.run("python3 -S /srv/probe/across_restart.py") == "HTTP/1.1 200 OK\n" * 2


def test_a_deploy_script_that_systemd_runs_can_reload(guest):
    assert guest.get("my-site")[0] == 200
    guest.run("systemd-run --wait sh -ec 'lull reload my-site'")


@pytest.mark.full
def test_lull_new_confines_a_service_on_a_running_system_and_remove_undoes_it(guest):
    guest.run("""
        mkdir /srv/fresh
        printf hello > /srv/fresh/index.html
        lull new fresh --static /srv/fresh --now > /etc/nginx/conf.d/fresh.conf
        systemctl restart nginx
    """)
    assert guest.get("fresh") == (200, "hello")
    assert guest.type_of(f"/proc/{main_pid(guest, 'fresh')}") == "lull_fresh_t"
    assert guest.type_of("/srv/fresh/index.html") == "lull_fresh_content_t"

    guest.run("lull remove fresh")
    assert "lull_fresh" not in guest.run("ls /sys/fs/selinux/booleans")
    assert guest.type_of("/srv/fresh/index.html") == "var_t"

    # The distribution's policy keeps load_policy from this shell's serial port and pipe.
    assert [line for line in guest.denials() if 'comm="load_policy"' not in line] == []
