"""lull exec and jobs under the policy, without a single denial, which the guest fixture checks."""
import pytest

LABEL = "system_u:system_r:lull_probe_t:s0"

AT_A_TERMINAL = """
import os, sys
child, terminal = os.forkpty()
if child == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
print(os.read(terminal, 100).decode().strip(), os.wait()[1])
"""


def test_a_command_runs_in_the_domain_of_the_service(guest):
    assert guest.run("lull exec probe -- cat /proc/self/attr/current").strip("\0") == LABEL
    assert guest.run("""
        echo from a pipe | lull exec probe -- sh -c 'cat >$STATE_DIRECTORY/kept'
        echo from a file >/root/input
        lull exec probe -- sh -c 'cat $STATE_DIRECTORY/kept - >/dev/stdout' </root/input >/root/output
        cat /root/output
    """) == "from a pipe\nfrom a file\n"


def test_a_command_can_use_its_terminal(guest):
    command = "lull exec probe -- sh -c 'stty -echo && echo typed >/dev/tty'"
    assert guest.run(f"python3 -IS -c '{AT_A_TERMINAL}' {command}") == "typed 0\n"


@pytest.mark.full
def test_a_job_runs_in_the_domain_of_the_service(guest):
    output = guest.run("""
        cp /etc/lull/probe.conf /root/probe.conf
        printf '%s\\n' '[Job who]' OnCalendar=2099-01-01 \\
            'ExecStart=grep -ao system_u.*s0 /proc/self/attr/current' >>/etc/lull/probe.conf
        lull reload probe
        lull job probe who
        cat /root/probe.conf >/etc/lull/probe.conf
        lull reload probe
    """)
    assert LABEL in output.splitlines() and "job who is removed" in output


def test_a_piped_release_is_built_in_a_domain_of_its_own_and_then_is_content(guest):
    output = guest.run("""
        printf '%s\\n' '[App shop]' 'ExecBuild=cp script tool' ExecBuild=./tool >>/etc/lull/shop.conf
        cd "$(mktemp -d)"
        echo '<?php readfile("built");' >index.php
        printf '%s\\n' '#!/bin/sh -e' 'grep -ao system_u.*s0 /proc/self/attr/current >built' \\
            'curl -sSo $HOME/page -H Host:app.localhost http://127.0.0.1/' >script
        chmod +x script
        tar -c . | lull deploy shop -
        tar -c . | lull deploy shop - 2>&1
    """)
    assert guest.get("shop") == (200, "system_u:system_r:lull_shop_build_t:s0\n"), output
    assert "would be open" not in output
    assert guest.type_of("/srv/shop/current/built") == "lull_shop_content_t"
    assert guest.type_of("/var/cache/lull/shop.build/page") == "lull_shop_build_state_t"


@pytest.mark.full
def test_what_is_restored_has_the_labels_of_its_service(guest):
    labels = "stat -c '%n %C' /var/lib/lull/probe/saved /srv/uploads/saved /etc/lull/probe.conf | cut -d: -f3"
    before = guest.run(f"""
        lull exec probe -- sh -c 'echo saved | tee $STATE_DIRECTORY/saved >/srv/uploads/saved'
        {labels}
    """)
    guest.run("""
        printf '%s\\n' '[App probe]' ExecBackup=true >>/etc/lull/probe.conf
        lull backup probe --output /root/probe.tar
        rm /srv/uploads/saved
        lull restore /root/probe.tar --force
    """)
    assert guest.run(labels) == before
    assert guest.run("lull exec probe -- cat /srv/uploads/saved") == "saved\n"

    # The distribution's policy keeps load_policy from this shell's serial port and pipe.
    assert [line for line in guest.denials() if 'comm="load_policy"' not in line] == []


def test_an_image_is_refused_with_the_reason(guest):
    status, output = guest.attempt("lull new boxed --image localhost/any 2>&1")
    assert status == 1 and "does not work under SELinux" in output
