/* SPDX-License-Identifier: MIT */
/* The unit suites, and what they share. */
#pragma once

#include <check.h>
#include <glib.h>

Suite *reader_suite(void);
Suite *fields_suite(void);
Suite *format_suite(void);
Suite *workload_suite(void);
Suite *graph_suite(void);
Suite *tables_suite(void);
Suite *rules_suite(void);
Suite *gid_suite(void);
Suite *address_suite(void);
Suite *flow_control_suite(void);

/* Adds a test case with a time-out that only a hang can reach. */
TCase *add_case(Suite *suite, const char *name);

/* The generator for round `round` of a property test. RDMAD_TEST_SEED chooses other rounds. */
GRand *seeded(int round);
