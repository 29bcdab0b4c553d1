"""Turning naps on and off for services that run, on a real kernel."""
import json

import pytest

SHOP = "--idle 2s --chdir /srv/files -- gunicorn --timeout 0 shop:app"

# As user@.service, for which this guest lacks PAM.
USER_MANAGER = """
echo 'ann:x:1000:1000::/home/ann:/bin/sh' >>/etc/passwd
echo 'ann:x:1000:' >>/etc/group
install -d -o ann -g ann -m 700 /home/ann /run/user/1000
systemd-run --unit ann --uid ann -p Type=notify -p Delegate=yes -E XDG_RUNTIME_DIR=/run/user/1000 \\
    /lib/systemd/systemd --user
"""
AS_ANN = "setpriv --reuid ann --regid ann --init-groups env HOME=/home/ann XDG_RUNTIME_DIR=/run/user/1000"


@pytest.fixture(scope="module")
def guest(make_guest):
    guest = make_guest(enforces=False)
    guest.boot()
    guest.swap_on()
    return guest


def warnings(guest, name):
    findings = json.loads(guest.attempt(f"lull doctor {name} --json")[1])["findings"]
    return [finding for finding in findings if finding["level"] in ("warning", "failure")]


def test_a_service_learns_to_nap_and_forgets_it_in_the_middle_of_one(guest):
    guest.run(f"lull new shop --now {SHOP}")
    assert "warning" not in guest.run("lull set shop --nap 1h")
    guest.wait_paged_out("system.slice/shop.service/app-shop")
    assert warnings(guest, "shop") == []
    guest.wait_state("shop", "napping")
    assert guest.run("lull status | grep ^shop").split()[1] == "napping"

    guest.run("lull set shop --unset nap")
    guest.curl("shop")
    guest.wait_state("shop", "asleep")


def test_a_service_in_another_slice_is_told_what_it_lacks(guest):
    guest.run(f"""
        mkdir /etc/systemd/system/web.service.d
        lull new web --nap 1h {SHOP}
        printf '%s\\n' [Service] Slice=sites.slice >/etc/systemd/system/web.service.d/slice.conf
        systemctl daemon-reload
        systemctl enable --now web.socket
    """)
    (finding,) = warnings(guest, "web")
    assert "Slice=" in finding["fix"]
    guest.run("""
        cd /etc/systemd/system/web.service.d
        echo ReadWritePaths=-/sys/fs/cgroup/sites.slice/web.service >>slice.conf
        systemctl daemon-reload
        systemctl restart web
    """)
    guest.curl("web")
    guest.wait_paged_out("sites.slice/web.service/app-web")


def test_a_service_of_a_user_naps(guest):
    guest.run(USER_MANAGER)
    guest.run(f"{AS_ANN} lull new mine --user --now --nap 1h {SHOP}")
    guest.wait_paged_out("system.slice/ann.service/*/mine.service/app-mine")
