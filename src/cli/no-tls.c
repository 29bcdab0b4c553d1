/* Keeps GnuTLS from setting itself up, which would cost each wake 0.4 ms and 150 KiB.
 *
 * lull speaks no TLS, but distributions link libmicrohttpd to it. A program's own definition of a function
 * goes before a library's. This file is no part of liblull, whose programs may use GnuTLS themselves. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED int _gnutls_global_init_skip(void); /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
EXPORTED int gnutls_global_init(void);

/* What GnuTLS's macro GNUTLS_SKIP_GLOBAL_INIT stands for. */
int _gnutls_global_init_skip(void) { /* NOLINT(bugprone-reserved-identifier,cert-dcl*) */
        return 1;
}

/* The first call is libmicrohttpd's, before main(). A later one means it, as an NSS module for LDAP does. */
int gnutls_global_init(void) {
        static bool called;
        int (*real)(void) = called ? (int (*)(void)) dlsym(RTLD_NEXT, "gnutls_global_init") : NULL;
        called = true;
        return real ? real() : 0;
}
