/* SPDX-License-Identifier: MIT */
/* rdmactl: finds the command or the group of methods that the first word names. */
#include <errno.h>
#include <string.h>

#include "client/rdmactl/command.h"
#include "client/rdmactl/complete.h"
#include "client/rdmactl/help.h"
#include "client/rdmactl/names.h"
#include "client/rdmactl/schema.h"

static int unknown_word(const char *word)
{
    bool is_option = *word == '-';
    g_autoptr(GPtrArray) names = is_option ? g_ptr_array_new() : schema_names(SCHEMA_GROUPS, "");
    g_autofree char *method = wire_name(word);

    for (const struct command *const *command = commands; !is_option && *command; command++)
        g_ptr_array_add(names, (char *)(*command)->name);
    for (const struct global_option *option = global_options; is_option && option->name; option++)
        g_ptr_array_add(names, (char *)option->name);

    fail(EXIT_USAGE, "Unknown %s '%s'.", is_option ? "option" : "kind or command", word);
    if (schema_find(SCHEMA_METHODS, method))
        hint("Did you mean '%s'?", g_strdelimit(g_strdelimit(method, "_", '-'), ".", ' '));
    else if (!suggest(word + strspn(word, "-"), names, is_option ? "--" : "", true))
        hint("See 'rdmactl --help'.");
    return EXIT_USAGE;
}

static int dispatch(struct session *session, char **words)
{
    if (!*words || strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0)
        return help_overview();
    if (strcmp(*words, "--complete") == 0)
        return complete(session, words + 1);
    if (strcmp(*words, "--version") == 0) {
        puts("rdmactl " PACKAGE_VERSION);
        return EXIT_OK;
    }

    g_autofree char *name = wire_name(*words);

    if (command_find(name))
        return command_run(session, command_find(name), words + 1);
    if (schema_find(SCHEMA_GROUPS, name))
        return method_run(session, name, words + 1);
    return unknown_word(*words);
}

/* Turns "help WORD..." into "WORD... --help". */
static void move_help_last(char **words)
{
    if (!*words || strcmp(*words, "help") != 0)
        return;
    for (; words[1]; words++)
        words[0] = words[1];
    *words = "--help";
}

int main(int argc, char **argv)
{
    struct session session = {
        .socket = rdmad_default_socket(),
        .timeout_ms = RDMAD_DEFAULT_TIMEOUT_MS,
    };
    char **words = argv + (argc > 0);
    int status = args_parse_globals(&session, &words);

    if (status == EXIT_OK) {
        move_help_last(words);
        status = dispatch(&session, words);
    }
    session_close(&session);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == EXIT_OK)
        return fail(EXIT_REFUSED, "Cannot write the output: %s.", strerror(errno));
    return status;
}
