"""A --proxy-file under the real proxies, and after the real certbot has edited it."""
import shutil

import pytest

from harness import SOURCE, wait_for

NGINX = """
daemon off; user www-data; pid /run/nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    include /etc/nginx/sites-enabled/*;
}
"""
CERTIFICATE = "/etc/test-certificate.pem"
KEY = "/etc/test-key.pem"


@pytest.fixture
def start_nginx(container, undo):
    """Starts nginx with its files where certbot looks for them."""
    container.run("mkdir", "-p", "/etc/nginx/sites-enabled", "/var/lib/nginx", "/var/log/nginx")
    container.write("/etc/nginx/nginx.conf", NGINX)
    undo.callback(shutil.rmtree, container.path("/etc/nginx"))
    undo.callback(container.systemctl, "stop", "test-nginx", check=False)
    return lambda: container.start_daemon("test-nginx", "nginx", port=80)


def visit(container, url):
    """Trusts only the test's certificate."""
    return container.curl(url, "--cacert", CERTIFICATE, "--connect-to", "::127.0.0.1:")


@pytest.mark.parametrize("released", [False, pytest.param(True, marks=pytest.mark.full)])
def test_a_new_domain_takes_effect_after_certbot(new, container, start_nginx, released):
    path = "/etc/nginx/sites-available/site"
    site = new("--domain", "a.example", "--proxy-group", "www-data", "--proxy-file", path)
    if released:
        text = (SOURCE / "tests/blackbox/verbs/format-2-proxies/nginx").read_text()
        container.write(path, text.replace("shop", site.name).replace("    listen [::]:80;\n", ""))
    container.run("ln", "-s", path, "/etc/nginx/sites-enabled/")
    start_nginx()
    container.run("openssl", "req", "-x509", "-config", "/dev/null", "-newkey", "ec", "-pkeyopt",
                  "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-out", CERTIFICATE,
                  "-keyout", KEY, "-addext", "subjectAltName=DNS:a.example,DNS:b.example")
    # Debian 13's certbot does not start without some list of authorities.
    container.write("/etc/ssl/certs/ca-certificates.crt", container.path(CERTIFICATE).read_text())

    def certbot(domain):
        container.run("certbot", "install", "--nginx", "--non-interactive", "--redirect", "--domain", domain,
                      "--cert-path", CERTIFICATE, "--fullchain-path", CERTIFICATE, "--key-path", KEY)

    def certbots_lines():
        return {line for line in container.path(path).read_text().splitlines() if "by Certbot" in line}

    certbot("a.example")
    wait_for(lambda: visit(container, "https://a.example/") == (200, "hello"), "TLS")
    before = certbots_lines()

    changed = site.lull("set", "--domain", "b.example")
    assert "Now reload nginx" in changed.stdout and "certbot --nginx" in changed.stderr
    assert [finding["fix"] for finding in site.doctor()] == ["reload nginx"]
    container.run("nginx", "-s", "reload")
    wait_for(lambda: visit(container, "http://b.example/")[0] == 301, "the new name's redirect")
    assert visit(container, "https://b.example/") == (200, "hello")
    text = container.path(path).read_text()
    assert text.count("server_name b.example;") == text.count("server_name") == 2
    assert before and certbots_lines() == before and "proxy_pass" not in text
    assert site.doctor() == []

    certbot("b.example")
    assert container.path(path).read_text().count("$host = b.example") == 1


def test_the_doctor_compares_the_names_and_its_fix_works(new, container, start_nginx):
    path = "/etc/nginx/sites-enabled/site"
    site = new("--domain", "a.example", "--proxy-group", "www-data", "--proxy-file", path)
    container.write(path, container.path(path).read_text().replace("a.example", "old.example"))
    [finding] = site.doctor()
    assert (finding["check"], finding["level"]) == ("names", "failure")
    assert "a.example" in finding["message"] and "old.example" in finding["message"]
    container.run("sh", "-c", finding["fix"])
    assert site.doctor() == []

    other = "/etc/nginx/sites-enabled/other"
    container.write(other, "server { server_name a.example; return 301 https://$host$request_uri; }\n"
                           "server { server_name B.example; root /srv; }\n")
    assert site.doctor() == []
    changed = site.lull("set", "--domain", "b.example")
    assert f"another site in {other} has the name b.example" in changed.stderr
    [finding] = site.doctor()
    assert (finding["check"], finding["level"]) == ("names", "warning") and other in finding["message"]


@pytest.mark.parametrize("kind, include", [("apache", "Include"), ("caddy", "import")])
def test_the_other_proxies_read_their_parts(new, run_proxy, container, kind, include):
    path = f"/etc/site-for-{kind}"
    site = new("--proxy", kind, "--proxy-group", "www-data", "--proxy-file", path)
    assert f"/etc/lull/{site.name}.{kind}" in container.path(path).read_text()
    run_proxy(kind, f"{include} {path}\n")
    assert container.curl(f"http://{site.name}.localhost/") == (200, "hello")
