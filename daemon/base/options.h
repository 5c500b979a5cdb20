/* SPDX-License-Identifier: MIT */
/* The command line. */
#pragma once

#include <glib.h>

#define RD_EXIT_USAGE 2

struct rd_options {
    char *socket; /* each of these is NULL unless given */
    char *capped_socket;
    char *config;
    char *state_dir;
    char *keeper;
    char *metrics;
    char **vfio; /* PCI addresses, spelled in full */
    gboolean vfio_only;
    gboolean check;
    gboolean schema;
    gboolean version;
};

const struct rd_options *rd_options(void);

/* Exits after --help or wrong usage. */
void rd_options_parse(int argc, char **argv);
