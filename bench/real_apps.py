"""Real apps: how each becomes a lull service, and how it is started bare, by a socket unit of its own."""
import shlex
from dataclasses import dataclass
from pathlib import Path

from .host import Host, inside
from .lab import APPS

# Bare, PHP needs a web server in front. That one is always running.
FRONT = """
server {{
    listen unix:/run/{name}-front.sock;
    root {root};
    location / {{
        include fastcgi_params;
        fastcgi_param SCRIPT_FILENAME $document_root/index.php;
        fastcgi_param SCRIPT_NAME /index.php;
        fastcgi_param REMOTE_ADDR 127.0.0.1;
        fastcgi_pass unix:/run/{name}-bare.sock;
    }}
}}
"""
POOL = """
[global]
error_log = syslog
[pool]
listen = /dev/null/listener
pm = ondemand
pm.max_children = 4
"""
# Verdaccio takes no inherited listener by itself.
LISTEN_ON_FD = """
const { prototype } = require("net").Server, { listen } = prototype;
prototype.listen = function (...words) {
  return listen.call(this, { fd: 3 }, words.find(word => typeof word == "function"));
};
"""
VERDACCIO = "/opt/verdaccio/node_modules/.bin/verdaccio --config /etc/verdaccio.yaml"


@dataclass(frozen=True)
class App:
    name: str  # of its service
    title: str
    target: str
    text: str  # that its page has
    setup: str  # a script, which runs `lull new`
    bare: str  # lines of a [Service] section
    limit: float  # of its wake, against that of a lull without a compile cache
    php_root: str | None = None

    @property
    def domain(self) -> str:
        return f"{self.name}.example.org"

    @property
    def socket(self) -> str:
        return f"/run/{self.name}/{self.name}.sock"

    @property
    def bare_socket(self) -> str:
        return f"/run/{self.name}-{'front' if self.php_root else 'bare'}.sock"

    def install(self, host: Host) -> None:
        host.run("bash", "-euc", self.setup.replace("lull new", f"lull new {self.name} --now --idle 1h "
                                                                "--proxy-group www-data"))

    def install_bare(self, host: Host) -> None:
        """With the service's account and data, and with the settings that the distribution gives it."""
        unit = f"/etc/systemd/system/{self.name}-bare"
        host.write(f"{unit}.socket",
                   f"[Socket]\nListenStream=/run/{self.name}-bare.sock\nTriggerLimitBurst=0\n")
        host.write(f"{unit}.service",
                   f"[Unit]\nStartLimitIntervalSec=0\n[Service]\nUser=lull-{self.name}\n{self.bare}\n")
        host.write("/etc/bare/pool.conf", POOL)
        host.write("/etc/bare/listen.js", LISTEN_ON_FD)
        host.run("systemctl", "daemon-reload")
        host.run("systemctl", "start", f"{self.name}-bare.socket")
        if self.php_root:
            host.write(f"/etc/nginx/conf.d/{self.name}.conf",
                       FRONT.format(name=self.name, root=self.php_root))
            host.run("systemctl", "restart", "nginx")


BARE_PHP = ("Environment=FPM_SOCKETS=/dev/null/listener=3\n"
            "ExecStart=sh -c 'exec /usr/sbin/php-fpm* --nodaemonize --fpm-config /etc/bare/pool.conf'")

WORDPRESS = App("blog", "WordPress", "/", "Hello world!", r"""
    systemctl start mariadb
    mariadb -e 'CREATE DATABASE wordpress;
                GRANT ALL ON wordpress.* TO `lull-blog`@localhost IDENTIFIED VIA unix_socket'
    echo "<?php define('DB_USER', 'lull-blog'); define('DB_PASSWORD', ''); define('DISABLE_WP_CRON', true);" \
        >/etc/wordpress/config-default.php
    lull new --writable /var/lib/wordpress/wp-content --php /usr/share/wordpress
    chown -R lull-blog: /var/lib/wordpress/wp-content
    curl -fsS --unix-socket /run/blog/blog.sock 'http://blog.example.org/wp-admin/install.php?step=2' \
        -d weblog_title=Blog -d user_name=ann -d admin_password=x -d admin_password2=x \
        -d admin_email=ann@example.org
""", BARE_PHP, 0.4, "/usr/share/wordpress")

MEDIAWIKI = App("wiki", "MediaWiki", "/index.php?title=Main_Page", "MediaWiki has been installed", r"""
    lull new --php /var/lib/mediawiki --writable /var/lib/mediawiki/images --writable /var/cache/mediawiki
    chown -R lull-wiki: /var/lib/mediawiki/images /var/cache/mediawiki
    lull exec wiki -- php maintenance/install.php --dbtype sqlite --dbpath /var/lib/lull/wiki \
        --confpath /var/lib/lull/wiki --server http://wiki.example.org --scriptpath '' \
        --pass "$(systemd-id128 new)" Wiki Admin
    install -m 0640 -g lull-wiki /var/lib/lull/wiki/LocalSettings.php /etc/mediawiki/
""", BARE_PHP, 0.5, "/var/lib/mediawiki")

VERDACCIO_APP = App("npm", "Verdaccio on Node 22", "/", "Verdaccio", rf"""
    printf '%s\n' 'storage: /var/lib/lull/npm/storage' 'packages: {{"**": {{access: $all}}}}' \
        'auth: {{htpasswd: {{file: /var/lib/lull/npm/htpasswd}}}}' >/etc/verdaccio.yaml
    lull new -- /opt/node/bin/node {VERDACCIO} --listen 'unix:$PORT'
""", f"ExecStart=/opt/node/bin/node --require /etc/bare/listen.js {VERDACCIO}", 0.9)

DJANGO = App("shop", "Django, without `.pyc` files", "/admin/login/", "Django administration", r"""
    mkdir /srv/shop; cd /srv/shop
    python3 -B -m django startproject shop .
    echo 'ALLOWED_HOSTS = ["*"]' >>shop/settings.py
    cp -r /usr/lib/python3/dist-packages/{django,asgiref,sqlparse,gunicorn,pkg_resources} .
    find . -name __pycache__ -prune -exec rm -r {} +
    lull new --chdir /srv/shop -- python3 -m gunicorn shop.wsgi
""", "WorkingDirectory=/srv/shop\nExecStart=python3 -m gunicorn shop.wsgi", 0.5)

# Noise may add this much where the cache has nothing to gain.
UNCHANGED = 1.05


def small_apps(trivial: Path) -> list[App]:
    flask = shlex.join(["gunicorn", "--chdir", str(inside(APPS)), "hello_flask:app"])
    return [
        App("flask", "Flask from Debian", "/", "0123", f"lull new -- {flask}", f"ExecStart={flask}",
            UNCHANGED),
        App("trivial", "A trivial app in C", "/", "0123", f"lull new --app-listen fds -- {trivial}",
            f"ExecStart={trivial}", UNCHANGED),
    ]
