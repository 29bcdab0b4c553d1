"""PHP's mail() with Debian's Postfix, with and without --mail."""
import pytest

from harness import wait_for
from harness.container import why_unavailable
from harness.deployed import Deployed
from harness.host import Host
from harness.software import debian


class MailHost(Host):
    def _variable_data(self):
        return [*super()._variable_data(), "var/spool", "var/mail"]


def test_mail_fails_at_once_without_the_flag_and_is_delivered_with_it():
    if reason := why_unavailable():
        pytest.skip(reason)
    with MailHost(debian("postfix", ["postfix", "php-cgi"]), {}) as host:
        host.systemctl("start", "postfix")
        site = Deployed(host)
        site.write("send.php", '<?php echo mail("root@localhost", "Order", "for two") ? "sent" : "failed";')
        site.lull("new", "--now", "--php", site.folder)
        assert site.ask("/send.php") == (200, "failed")

        site.lull("set", "--mail")
        assert site.ask("/send.php") == (200, "sent")
        wait_for(lambda: host.run("grep", "-r", "for two", "/var/mail", check=False).stdout, "the delivery")
        assert site.doctor() == []
