"""The unit of a service that naps. tests/naps has the naps themselves, on a kernel with swap."""
import pytest


@pytest.mark.parametrize("flags", [[], ["--network", "outbound", "--app-listen", "port"]],
                         ids=["plain", "widest"])
def test_the_unit_is_clean_and_tight(reserve, container, flags):
    site = reserve()
    site.lull("new", "--nap", "1h", *flags, "--", "sh")
    verdict = container.run("systemd-analyze", "verify", "--man=no", site.socket_unit, site.service)
    assert verdict.stdout + verdict.stderr == ""
    print(container.run("systemd-analyze", "security", "--threshold=17", site.service).stdout[-80:])


def test_without_swap_the_app_sleeps_and_new_and_doctor_tell_how_to_add_some(new, container, undo):
    container.write("/run/meminfo", "MemTotal: 1000000 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB\n")
    container.run("mount", "--bind", "/run/meminfo", "/proc/meminfo")
    undo.callback(container.run, "umount", "/proc/meminfo")

    site = new("--nap", "1h", mirror=True)
    (finding,) = site.doctor()
    assert (finding["check"], finding["level"]) == ("nap", "warning")
    for text in site.created.stderr, finding["message"] + finding["fix"]:
        assert all(words in text for words in ["instead of napping", "has no swap", "swapon", "zram"])


def test_doctor_names_the_command_for_a_nap_that_the_unit_does_not_allow(new):
    site = new(mirror=True)
    site.configure(f"[App {site.name}]\nNapSec=2h")
    assert f"lull set {site.name} --nap 2h" in [finding["fix"] for finding in site.doctor()]
