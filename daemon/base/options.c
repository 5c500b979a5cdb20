/* SPDX-License-Identifier: MIT */
/* The command line. */
#include "daemon/base/options.h"

#include "protocol/format.h"
#include "protocol/printable.h"

#include <stdio.h>
#include <stdlib.h>

static struct rd_options options;

/* What GLib fills in. It gathers every value, since it would else keep the last without a word. */
struct given {
    char name[32];
    gboolean is_set;
    char **values;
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

static void add_entry(GOptionContext *parser, const struct rd_field *field, struct given *given)
{
    bool is_switch = field->type == RD_TYPE_BOOL;

    g_snprintf(given->name, sizeof(given->name), "--%s", field->name);

    GOptionEntry entries[2] = {{
        .long_name = g_strdelimit(given->name + 2, "_", '-'),
        .short_name = field->short_name ? field->short_name[1] : '\0',
        .arg = is_switch ? G_OPTION_ARG_NONE : G_OPTION_ARG_FILENAME_ARRAY,
        .arg_data = is_switch ? (void *)&given->is_set : &given->values,
        .description = field->doc,
        .arg_description = field->placeholder,
    }};

    g_option_context_add_main_entries(parser, entries, NULL);
}

static void store(const struct rd_field *field, const struct given *given)
{
    void *member = (char *)&options + field->offset;

    if (given->is_set) {
        *(bool *)member = true;
    } else if (given->values && field->is_list) {
        *(struct rd_list *)member = (struct rd_list){given->values, g_strv_length(given->values)};
    } else if (given->values) {
        for (char **later = given->values; *later; later++) {
            if (!g_str_equal(*later, *given->values))
                refuse(given->name, " is given twice, but takes one value");
        }
        *(char **)member = *given->values;
    }
}

static void normalize_addresses(void)
{
    for (char **given = options.vfio.items; given && *given; given++) {
        struct rd_formatted address;

        if (!rd_parse_pci_address(*given, &address))
            refuse("--vfio takes a PCI address such as 0000:3b:00.0, and not ", *given);
        g_free(*given);
        *given = g_strdup(address.text);
        for (char **earlier = options.vfio.items; earlier != given; earlier++) {
            if (g_str_equal(*earlier, *given))
                refuse("--vfio is given twice for ", *given);
        }
    }
    if (options.vfio_only && !options.vfio.items)
        refuse("--vfio-only needs --vfio", "");
}

void rd_options_parse(int argc, char **argv)
{
    static GError *error;
    static struct given *given; /* owns the strings in `options` */
    const struct rd_record *record = rd_options_record();
    GOptionContext *parser = g_option_context_new(NULL);

    g_set_prgname("rdmad");
    g_option_context_set_summary(parser, "The RDMA control plane of this host. It stays in the "
                                         "foreground; SIGHUP reloads, SIGTERM stops.");
    given = g_new0(struct given, record->count);
    for (size_t i = 0; i < record->count; i++)
        add_entry(parser, &record->fields[i], &given[i]);
    g_option_context_parse(parser, &argc, &argv, &error);
    g_option_context_free(parser);
    if (error)
        refuse(error->message, "");
    if (argc > 1)
        refuse("Unexpected argument ", argv[1]);
    for (size_t i = 0; i < record->count; i++)
        store(&record->fields[i], &given[i]);
    normalize_addresses();
}
