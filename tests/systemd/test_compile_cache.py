"""The compile cache in the real sandbox."""
import os

import pytest


@pytest.mark.parametrize("sapi", ["fpm-fcgi", "apache2handler"])
def test_a_php_site_keeps_its_compiled_code_until_it_is_removed(reserve, container, sapi):
    site = reserve()
    site.write("page.php", "<?php echo PHP_SAPI;")
    if sapi == "apache2handler":
        site.write(".htaccess", "<Files secret>\nRequire all denied\n</Files>\nRedirect /old /new\n")
    os.utime(container.path(f"{site.folder}/page.php"), (1, 1))
    site.lull("new", "--now", "--php", site.folder)
    cache = f"/var/lib/lull/{site.name}/.lull/cache"

    def wake_and_list():
        assert site.get("/page.php").text == sapi
        container.systemctl("stop", site.service)
        return container.run("find", cache, "-name", "page.php.bin", "-printf", "%p %C@\\n").stdout

    first = wake_and_list()
    assert first.count("\n") == 1 and wake_and_list() == first
    assert container.run("ls", cache, user="www-data", check=False).returncode != 0

    site.lull("remove")
    assert not container.path(cache).exists()
