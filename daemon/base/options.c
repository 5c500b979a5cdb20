/* SPDX-License-Identifier: MIT */
/* The command line. */
#include "daemon/base/options.h"

#include "protocol/format.h"
#include "protocol/printable.h"

#include <stdio.h>
#include <stdlib.h>

static struct rd_options options;

/* Every value of the options that take one, since GLib would keep the last without a word. */
static struct {
    char **socket, **capped_socket, **config, **state_dir, **keeper, **metrics;
} values;

static const GOptionEntry entries[] = {
    {"socket", 's', 0, G_OPTION_ARG_FILENAME_ARRAY, &values.socket,
     "Listen here (default " RD_DEFAULT_SOCKET ")", "PATH"},
    {"capped-socket", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &values.capped_socket,
     "Also listen here, giving no more than the user role", "PATH"},
    {"config", 'c', 0, G_OPTION_ARG_FILENAME_ARRAY, &values.config,
     "Read settings from here (default " RD_CONFIG_DIR "/rdmad.json)", "FILE"},
    {"state-dir", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &values.state_dir,
     "Keep what outlasts the daemon here (default $STATE_DIRECTORY, or nowhere)", "DIR"},
    {"keeper", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &values.keeper,
     "Have the rdmad-keeper on this socket hold regions, in place of systemd", "PATH"},
    {"metrics", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &values.metrics,
     "Serve Prometheus metrics over HTTP here", "ADDRESS:PORT"},
    {"vfio", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options.vfio,
     "Also serve this mlx5 device, which is bound to vfio-pci; may be repeated", "PCI_ADDRESS"},
    {"vfio-only", 0, 0, G_OPTION_ARG_NONE, &options.vfio_only,
     "Leave all other devices, and the sets that name none of these, to another daemon", NULL},
    {"check", 0, 0, G_OPTION_ARG_NONE, &options.check, "Validate the configuration and exit", NULL},
    {"schema", 0, 0, G_OPTION_ARG_NONE, &options.schema, "Print the OpenRPC document and exit",
     NULL},
    {"version", 0, 0, G_OPTION_ARG_NONE, &options.version, "Print the version and exit", NULL},
    {0},
};

const struct rd_options *rd_options(void)
{
    return &options;
}

G_NORETURN static void refuse(const char *complaint, const char *word)
{
    char *text = g_strconcat(complaint, word, NULL);
    char *line = rd_printable(text);

    fprintf(stderr, "rdmad: %s\nTry 'rdmad --help'.\n", line);
    g_free(line);
    g_free(text);
    exit(RD_EXIT_USAGE);
}

static char *only_value(char **given, const char *option)
{
    for (char **later = given; later && *later; later++) {
        if (!g_str_equal(*later, *given))
            refuse(option, " is given twice, but takes one value");
    }
    return given ? *given : NULL;
}

static void spell_out_addresses(void)
{
    for (char **given = options.vfio; given && *given; given++) {
        struct rd_formatted address;

        if (!rd_parse_pci_address(*given, &address))
            refuse("--vfio takes a PCI address such as 0000:3b:00.0, and not ", *given);
        g_free(*given);
        *given = g_strdup(address.text);
        for (char **earlier = options.vfio; earlier != given; earlier++) {
            if (g_str_equal(*earlier, *given))
                refuse("--vfio is given twice for ", *given);
        }
    }
    if (options.vfio_only && !options.vfio)
        refuse("--vfio-only needs --vfio", "");
}

void rd_options_parse(int argc, char **argv)
{
    static GError *error;
    GOptionContext *parser = g_option_context_new(NULL);

    g_set_prgname("rdmad");
    g_option_context_set_summary(parser, "The RDMA control plane of this host. It stays in the "
                                         "foreground; SIGHUP reloads, SIGTERM stops.");
    g_option_context_add_main_entries(parser, entries, NULL);
    g_option_context_parse(parser, &argc, &argv, &error);
    g_option_context_free(parser);
    if (error)
        refuse(error->message, "");
    if (argc > 1)
        refuse("Unexpected argument ", argv[1]);
    options.socket = only_value(values.socket, "--socket");
    options.capped_socket = only_value(values.capped_socket, "--capped-socket");
    options.config = only_value(values.config, "--config");
    options.state_dir = only_value(values.state_dir, "--state-dir");
    options.keeper = only_value(values.keeper, "--keeper");
    options.metrics = only_value(values.metrics, "--metrics");
    spell_out_addresses();
}
