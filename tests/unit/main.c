/* SPDX-License-Identifier: MIT */
/* Runs the unit suites. Each test has a process of its own. */
#include "tests/unit/suites.h"

#include <stdlib.h>

TCase *add_case(Suite *suite, const char *name)
{
    TCase *test_case = tcase_create(name);

    tcase_set_timeout(test_case, 300);
    suite_add_tcase(suite, test_case);
    return test_case;
}

GRand *seeded(int round)
{
    const char *base = g_getenv("RDMAD_TEST_SEED");

    return g_rand_new_with_seed((base ? g_ascii_strtoull(base, NULL, 10) : 0) + round);
}

int main(void)
{
    SRunner *runner = srunner_create(reader_suite());

    srunner_add_suite(runner, fields_suite());
    srunner_add_suite(runner, format_suite());
    srunner_add_suite(runner, workload_suite());
    srunner_add_suite(runner, graph_suite());
    srunner_add_suite(runner, tables_suite());
    srunner_add_suite(runner, rules_suite());
    srunner_add_suite(runner, gid_suite());
    srunner_add_suite(runner, address_suite());
    srunner_add_suite(runner, flow_control_suite());
    srunner_run_all(runner, CK_ENV);

    int failures = srunner_ntests_failed(runner);

    srunner_free(runner);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
