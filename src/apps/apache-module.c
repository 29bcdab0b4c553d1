/* A module for Apache, which lull carries inside itself: it tells Apache when a visitor has come by HTTPS.
 *
 * %{HTTPS} is "on" only if a module says that the connection has TLS, and no directive can say so. Behind a
 * proxy, the usual rule that redirects to HTTPS would therefore redirect for ever.
 *
 * It declares the little that it uses of Apache, so that lull builds without Apache's headers. All of 2.4 has
 * this one binary interface, and another version refuses the module by its number. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

#include "proto/apache-fields.h"

enum {
        INTERFACE_VERSION = 20120211,
        INTERFACE_COOKIE = 0x41503234, /* "AP24" */
        HOOK_REALLY_FIRST = -10,
        OK = 0,
        DECLINED = -1,
        SERVER_ERROR = 500,
        HTTPS_PORT = 443,
};

typedef struct Pool Pool;
typedef struct Server Server;
typedef struct Connection Connection;
typedef struct Request Request;

typedef struct Expression {
        void *root;
        const char *filename;
        unsigned line, flags;
        int module_index;
} Expression;

typedef struct Module {
        int version, minor_version, index;
        const char *name;
        void *handle, *next;
        unsigned long cookie;
        void *rewrite_arguments, *config_functions[4], *directives;
        void (*register_hooks)(Pool *pool);
        int flags;
} Module;

#define HOOK_PLACE const char *const *after, const char *const *before, int order

extern Module *ap_top_module;

void ap_hook_post_config(int (*hook)(Pool *, Pool *, Pool *, Server *), HOOK_PLACE);
void ap_hook_post_read_request(int (*hook)(Request *), HOOK_PLACE);
void ap_hook_ssl_conn_is_ssl(int (*hook)(Connection *), HOOK_PLACE);
void ap_hook_http_scheme(const char *(*hook)(const Request *), HOOK_PLACE);
void ap_hook_default_port(unsigned short (*hook)(const Request *), HOOK_PLACE);
const char *ap_expr_parse(Pool *pool, Pool *scratch, Expression *parsed, const char *text, void *lookup);
int ap_expr_exec(Request *request, const Expression *parsed, const char **error);
int ap_is_initial_req(Request *request);

static Expression came_by_https;
static bool is_https; /* of the one request that a process of the prefork MPM has at a time */

static int parse_condition(Pool *config, Pool *log, Pool *scratch, Server *server) {
        const char *condition = "req_novary('" APACHE_SCHEME_FIELD "') == 'https'";
        return ap_expr_parse(config, scratch, &came_by_https, condition, NULL) ? SERVER_ERROR : OK;
}

/* Apache reads its config twice as it starts, and unloads every module in between. They can stay, as those do
 * that are built into it, which spares each wake a second loading of them and of PHP's many libraries. */
static int keep_modules_loaded(Pool *config, Pool *log, Pool *scratch, Server *server) {
        for (const Module *module = ap_top_module; module; module = module->next) {
                Dl_info library;
                if (module->handle && dladdr(module, &library))
                        (void) dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
        }
        return OK;
}

static int note_scheme(Request *request) {
        const char *error = NULL;
        if (ap_is_initial_req(request))
                is_https = ap_expr_exec(request, &came_by_https, &error) > 0;
        return DECLINED;
}

static int connection_has_tls(Connection *connection) {
        return is_https ? OK : DECLINED;
}

static const char *request_scheme(const Request *request) {
        return is_https ? "https" : NULL;
}

static unsigned short request_default_port(const Request *request) {
        return is_https ? HTTPS_PORT : 0;
}

static void register_hooks(Pool *pool) {
        ap_hook_post_config(parse_condition, NULL, NULL, HOOK_REALLY_FIRST);
        ap_hook_post_config(keep_modules_loaded, NULL, NULL, HOOK_REALLY_FIRST);
        ap_hook_post_read_request(note_scheme, NULL, NULL, HOOK_REALLY_FIRST);
        ap_hook_ssl_conn_is_ssl(connection_has_tls, NULL, NULL, HOOK_REALLY_FIRST);
        ap_hook_http_scheme(request_scheme, NULL, NULL, HOOK_REALLY_FIRST);
        ap_hook_default_port(request_default_port, NULL, NULL, HOOK_REALLY_FIRST);
}

Module lull_module = {
        .version = INTERFACE_VERSION,
        .index = -1,
        .name = "mod_lull.c",
        .cookie = INTERFACE_COOKIE,
        .register_hooks = register_hooks,
};
