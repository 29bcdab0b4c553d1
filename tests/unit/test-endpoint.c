/* The private endpoints of instances. */
#include "apps/endpoint.h"
#include "unit.h"

enum {
        /* Left to the kernel, so many would nearly always hold a pair. */
        ENDPOINTS = 500,
};

START_TEST(no_two_get_one_port_although_no_app_has_bound_it_yet) {
        static Endpoint endpoints[ENDPOINTS];
        for (size_t i = 0; i < ENDPOINTS; i++) {
                Error error;
                endpoints[i].listener = -1;
                ck_assert_int_eq(endpoint_open(&endpoints[i], LISTEN_BY_PORT, &error), 0);
                for (size_t k = 0; k < i; k++)
                        if (endpoint_port(&endpoints[k]) == endpoint_port(&endpoints[i]))
                                ck_abort_msg("endpoints %zu and %zu have the same port", k, i);
        }
        for (size_t i = 0; i < ENDPOINTS; i++)
                endpoint_close(&endpoints[i]);
}
END_TEST

void add_tests(TCase *tests) {
        tcase_add_test(tests, no_two_get_one_port_although_no_app_has_bound_it_yet);
}
