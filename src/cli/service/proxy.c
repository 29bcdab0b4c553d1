/* Writes the lines that put a proxy in front of a service. */
#include "cli/service/proxy.h"

#include <ctype.h>

#include "cli/common/template.h"
#include "cli/host/account.h"
#include "cli/templates.h"

enum {
        DOMAIN_LENGTH_MAX = 253,
        NGINX_PLAIN_NAME_MAX = 46, /* what fits its usual hash bucket of 64 bytes */
};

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

const char *proxy_site_name(const Layout *layout, const Strings *domains, size_t index) {
        if (index < domains->count)
                return domains->items[index];
        return index == 0 ? pool_printf(layout->pool, "%s.localhost", layout->name) : NULL;
}

bool nginx_needs_pattern(const char *site_name) {
        return strlen(site_name) > NGINX_PLAIN_NAME_MAX;
}

/* The snippet cannot enlarge the hash instead, because nginx refuses a second such setting. */
static void write_nginx_name(const char *name, Buffer *out) {
        if (!nginx_needs_pattern(name)) {
                buffer_append_text(out, name);
                return;
        }
        buffer_append_text(out, "~^");
        for (; *name; name++)
                if (*name == '*' || *name == '.')
                        buffer_append_text(out, *name == '*' ? ".+" : "\\.");
                else
                        buffer_append_char(out, (char) tolower((unsigned char) *name));
        buffer_append_char(out, '$');
}

const char *proxy_snippet(const Proxy *proxy, const Layout *layout, const Strings *domains) {
        CLEANUP(buffer_release) Buffer names = { 0 }, aliases = { 0 }, addresses = { 0 };
        const char *name, *first = "";
        for (size_t i = 0; (name = proxy_site_name(layout, domains, i)); i++) {
                first = i == 0 ? name : first;
                buffer_append_text(&names, i > 0 ? " " : "");
                write_nginx_name(name, &names);

                /* Apache takes a wildcard only as an alias. */
                if (i > 0 || name[0] == '*')
                        buffer_printf(&aliases, "\n    ServerAlias %s", name);

                /* Without a scheme, Caddy gets a certificate. */
                buffer_printf(&addresses, "%s%s%s", i > 0 ? ", " : "", domains->count > 0 ? "" : "http://",
                              name);
        }

        const Placeholder values[] = {
                { "NAME", layout->name },
                { "SOCKET", layout->socket },
                { "SERVER_NAMES", buffer_data(&names) },
                { "DOMAIN", first[0] == '*' ? pool_printf(layout->pool, "www%s", first + 1) : first },
                { "ALIASES", buffer_data(&aliases) },
                { "SITE_ADDRESS", buffer_data(&addresses) },
                { "LISTEN_IPV6", host_has_ipv6() ? "\n    listen [::]:80;" : "" },
                { NULL, NULL },
        };
        Buffer out = { 0 };
        template_expand(proxy->snippet, values, &out);
        layout->pool->failed |= names.failed || aliases.failed || addresses.failed;
        return pool_adopt(layout->pool, buffer_steal(&out));
}

void proxy_write_instructions(const Proxy *proxy, const Layout *layout, const Strings *domains, Buffer *out) {
        template_expand(proxy->instructions, (Placeholder[]){ { "NAME", layout->name }, { 0 } }, out);
        if (domains->count == 0)
                buffer_printf(out, "# Then: curl http://%s/\n", proxy_site_name(layout, domains, 0));
}
