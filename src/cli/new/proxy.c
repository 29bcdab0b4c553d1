/* Writes the lines that put a proxy in front of a service. */
#include "cli/new/proxy.h"

#include <ctype.h>

#include "cli/host/account.h"
#include "cli/new/templates.h"
#include "cli/template.h"

#define DOMAIN_LENGTH_MAX 253

static const Proxy proxies[] = {
        {
                .name = "nginx",
                .groups = { "www-data", "nginx", "http" },
                .snippet = TEMPLATE_NGINX,
                .instructions = "# For nginx: save this as /etc/nginx/conf.d/@NAME@.conf and reload nginx.\n",
        },
        {
                .name = "apache",
                .groups = { "www-data", "apache", "http" },
                .snippet = TEMPLATE_APACHE,
                .instructions =
                        "# For Apache 2.4.47 or later: save this as /etc/apache2/sites-enabled/@NAME@.conf, run\n"
                        "# `a2enmod proxy_http headers` and restart Apache. On Fedora it goes into /etc/httpd/conf.d.\n",
        },
        {
                .name = "caddy",
                .groups = { "caddy", "www-data" },
                .snippet = TEMPLATE_CADDY,
                .instructions = "# For Caddy: add this to /etc/caddy/Caddyfile and reload Caddy.\n",
        },
};

const Proxy *proxy_find(const char *name) {
        for (size_t i = 0; i < ELEMENTS(proxies); i++)
                if (strcaseeq(name, proxies[i].name))
                        return &proxies[i];
        return NULL;
}

const char *proxy_find_group(const Proxy *proxy) {
        gid_t gid;
        if (CONFIGURED_PROXY_GROUP[0] != '\0' && group_find(CONFIGURED_PROXY_GROUP, &gid) >= 0)
                return CONFIGURED_PROXY_GROUP;
        for (const char *const *group = proxy->groups; *group; group++)
                if (group_find(*group, &gid) >= 0)
                        return *group;
        return NULL;
}

bool domain_is_valid(const char *domain) {
        const char *host = after_prefix(domain, "*.") ? domain + strlen("*.") : domain;
        for (const char *letter = host; *letter; letter++)
                if (!isalnum((unsigned char) *letter) && !strchr(".-_", *letter))
                        return false;
        return isalnum((unsigned char) host[0]) && strlen(domain) <= DOMAIN_LENGTH_MAX;
}

/* nginx does not start if it is told to listen on a kind of address that the host lacks. */
static bool host_has_ipv6(void) {
        return access("/proc/net/if_inet6", F_OK) == 0;
}

const char *proxy_site_name(const Layout *layout, const char *domain) {
        return domain ? domain : pool_printf(layout->pool, "%s.localhost", layout->name);
}

void proxy_write_snippet(const Proxy *proxy, const Layout *layout, const char *domain, Buffer *out) {
        const char *host = proxy_site_name(layout, domain);
        const Placeholder values[] = {
                { "NAME", layout->name },
                { "SOCKET", layout->socket },
                { "DOMAIN", host },
                /* Without a scheme, Caddy gets a certificate. */
                { "SITE_ADDRESS", domain ? domain : pool_printf(layout->pool, "http://%s", host) },
                { "LISTEN_IPV6", host_has_ipv6() ? "\n    listen [::]:80;" : "" },
                { NULL, NULL },
        };
        template_expand(proxy->instructions, values, out);
        if (!domain)
                buffer_printf(out, "# Then: curl http://%s/\n", host);
        buffer_append_char(out, '\n');
        template_expand(proxy->snippet, values, out);
}
