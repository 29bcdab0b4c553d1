/* A module for Apache, which lull carries inside itself. It tells Apache when a visitor has come by HTTPS,
 * and keeps it from sending a script as a file.
 *
 * %{HTTPS} is "on" only if a module says that the connection has TLS, and no directive can say so. Behind a
 * proxy, the usual rule that redirects to HTTPS would therefore redirect for ever.
 *
 * Apache sends any file that no handler has taken. So a rule that names the handler of the site's last host
 * would publish every script, with its passwords.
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
        HOOK_BEFORE_FILES = 29,
        NO_MODULE = -1,
        LEVEL_ERROR = 3,
        OK = 0,
        DECLINED = -1,
        NOT_FOUND = 404,
        SERVER_ERROR = 500,
        HTTPS_PORT = 443,
        EXPRESSION_GIVES_TEXT = 8,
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
void ap_hook_handler(int (*hook)(Request *), HOOK_PLACE);
void ap_hook_ssl_conn_is_ssl(int (*hook)(Connection *), HOOK_PLACE);
void ap_hook_http_scheme(const char *(*hook)(const Request *), HOOK_PLACE);
void ap_hook_default_port(unsigned short (*hook)(const Request *), HOOK_PLACE);
const char *ap_expr_parse(Pool *pool, Pool *scratch, Expression *parsed, const char *text, void *lookup);
int ap_expr_exec(Request *request, const Expression *parsed, const char **error);
const char *ap_expr_str_exec(Request *request, const Expression *parsed, const char **error);
int ap_is_initial_req(Request *request);
int ap_exists_config_define(const char *name);
void ap_log_rerror_(const char *file, int line, int module, int level, int status, const Request *request,
                    const char *format, ...);

static Expression came_by_https, lacks_handler, is_php, complaint = { .flags = EXPRESSION_GIVES_TEXT };
static bool is_https; /* of the one request that a process of the prefork MPM has at a time */

static int parse_expressions(Pool *config, Pool *log, Pool *scratch, Server *server) {
        const struct {
                Expression *parsed;
                const char *text;
        } all[] = {
                { &came_by_https, "req_novary('" APACHE_SCHEME_FIELD "') == 'https'" },
                { &lacks_handler, "%{HANDLER} =~ /^proxy:|cgid?-script$|php/ && "
                                  "%{HANDLER} != '" APACHE_PHP_HANDLER "' && -f %{REQUEST_FILENAME}" },
                { &is_php, "%{REQUEST_FILENAME} =~ /" APACHE_PHP_FILES "/" },
                { &complaint, "%{REQUEST_FILENAME} cannot run, as this Apache has no handler %{HANDLER}; "
                              "remove the line that names it from .htaccess" },
        };
        for (size_t i = 0; i < sizeof(all) / sizeof(all[0]); i++)
                if (ap_expr_parse(config, scratch, all[i].parsed, all[i].text, NULL))
                        return SERVER_ERROR;
        return OK;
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

/* Every handler but that for plain files has declined by now. */
static int withhold_script(Request *request) {
        const char *error = NULL;
        if (ap_expr_exec(request, &lacks_handler, &error) != 0) {
                const char *text = ap_expr_str_exec(request, &complaint, &error);
                ap_log_rerror_(NULL, 0, NO_MODULE, LEVEL_ERROR, 0, request, "%s", text ? text : error);
                return SERVER_ERROR;
        }
        bool has_php = ap_exists_config_define(APACHE_PHP_DEFINE);
        return has_php && ap_expr_exec(request, &is_php, &error) != 0 ? NOT_FOUND : DECLINED;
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
        ap_hook_post_config(parse_expressions, NULL, NULL, HOOK_REALLY_FIRST);
        ap_hook_post_config(keep_modules_loaded, NULL, NULL, HOOK_REALLY_FIRST);
        ap_hook_post_read_request(note_scheme, NULL, NULL, HOOK_REALLY_FIRST);
        ap_hook_handler(withhold_script, NULL, NULL, HOOK_BEFORE_FILES);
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
