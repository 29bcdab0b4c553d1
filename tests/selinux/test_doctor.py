"""What `lull doctor` says about SELinux, and whether its fixes work."""
import json

import pytest


def examine(guest, name):
    status, output = guest.attempt(f"lull doctor {name} --json")
    report = json.loads(output)
    assert status == (0 if report["healthy"] else 1)
    return report["findings"]


def finding(findings, check):
    found, = [entry for entry in findings if entry["check"] == check]
    return found


def the_one_failure(findings):
    failure, = [entry for entry in findings if entry["level"] == "failure"]
    assert failure["check"] == "selinux"
    return failure


def test_a_confined_service_is_healthy(guest):
    findings = examine(guest, "wiki")
    assert "failure" not in [entry["level"] for entry in findings]
    assert finding(findings, "selinux")["level"] == finding(findings, "denials")["level"] == "ok"
    assert "httpd_t may connect (enforcing)" in finding(findings, "selinux")["message"]


def test_a_mislabelled_socket(guest):
    guest.run("chcon -t lull_wiki_private_t /run/wiki/wiki.sock")
    assert guest.get("wiki")[0] == 502
    assert guest.denials()

    findings = examine(guest, "wiki")
    assert "/run/wiki/wiki.sock is labelled lull_wiki_private_t" in the_one_failure(findings)["message"]
    assert 'name="wiki.sock"' in finding(findings, "denials")["message"]
    guest.run(the_one_failure(findings)["fix"])
    assert guest.get("wiki")[0] == 200


def test_a_site_that_was_moved_in_with_its_old_label(guest):
    guest.run("cd /srv/USER*; chcon -R -t user_home_t current/; systemctl restart my-site || true")
    assert guest.get("my-site")[0] != 200

    failure = the_one_failure(examine(guest, "my-site"))
    assert "labelled user_home_t, which lull_my__site_t may not read" in failure["message"]
    guest.run(failure["fix"] + "\nsystemctl restart my-site")
    assert guest.denials()
    assert guest.get("my-site")[0] == 200


@pytest.mark.full
def test_a_service_in_the_domain_of_another(guest):
    drop_in = "/etc/systemd/system/wiki.service.d/selinux.conf"
    apply = "systemctl daemon-reload; systemctl stop wiki; systemctl restart wiki.socket"
    guest.run(f"mv {drop_in} {drop_in}.off; {apply}")
    try:
        message = finding(examine(guest, "wiki"), "selinux")["message"]
    finally:
        guest.run(f"mv {drop_in}.off {drop_in}; {apply}")
    assert "lull_app_t instead of lull_wiki_t" in message
    assert guest.denials()


@pytest.mark.full
def test_a_module_that_was_never_loaded(guest):
    guest.run("lull new --root / unloaded --static /usr/share/misc; systemctl daemon-reload")
    try:
        found = finding(examine(guest, "unloaded"), "selinux")
    finally:
        guest.run("lull remove --root / unloaded; systemctl daemon-reload")
    assert found["level"] == "failure" and "lull_unloaded is not loaded" in found["message"]
    assert found["fix"].startswith(f"{guest.load} --install lull_unloaded")
