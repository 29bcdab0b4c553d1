"""--readable under the policy, without a single denial, which the guest fixture checks."""
from harness import wait_for
from harness.guest import PATIENCE

REPLACE = "cd /etc/my-site; echo {} >new; chown root:www-data new; chmod 640 new; mv new key"
MAY_READ = "setpriv --reuid=lull-my-site --regid=lull-my-site --clear-groups test -r /etc/my-site/key"


def test_a_replaced_file_is_opened_at_a_wake_and_while_awake(guest):
    guest.run("systemctl stop my-site.service my-site.readable.service")
    guest.run(REPLACE.format("one"))
    assert guest.attempt(MAY_READ)[0] == 1
    assert guest.get("my-site")[0] == 200
    assert guest.attempt(MAY_READ)[0] == 0

    guest.run(REPLACE.format("two"))
    wait_for(lambda: guest.attempt(MAY_READ)[0] == 0, "the new file to be opened", timeout=PATIENCE)
    assert guest.run("lull exec my-site -- cat /etc/my-site/key") == "two\n"
