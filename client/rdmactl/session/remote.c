/* SPDX-License-Identifier: MIT */
/* Builds ssh's command line, runs it, and makes sense of how it ended. */
#include "client/rdmactl/session/remote.h"

#include <errno.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SHELL_NOT_FOUND = 127,
    SSH_FAILED = 255,
};

struct destination {
    char *login; /* [USER@]HOST */
    char *port;  /* NULL for ssh's own choice */
};

static void destination_clear(struct destination *destination)
{
    g_free(destination->login);
    g_free(destination->port);
}

/* An IPv6 address takes a port only inside brackets, which ssh itself does not accept. */
static bool parse_destination(const char *text, struct destination *ret)
{
    const char *at = strrchr(text, '@');
    const char *host = at ? at + 1 : text;
    g_autofree char *user = g_strndup(text, host - text);
    bool bracketed = *host == '[';
    const char *end = strchrnul(host, bracketed ? ']' : ':');

    if (bracketed && *end != ']')
        return false;
    if (!bracketed && *end && strchr(end + 1, ':'))
        end = strchr(end, '\0');

    g_autofree char *name = g_strndup(host + bracketed, end - host - bracketed);
    const char *rest = end + bracketed;

    ret->login = g_strconcat(user, name, NULL);
    ret->port = *rest == ':' ? g_strdup(rest + 1) : NULL;
    if (!*name || *name == '-' || *text == '-' || at == text)
        return false;
    return ret->port ? g_ascii_string_to_unsigned(ret->port, 10, 1, G_MAXUINT16, NULL, NULL)
                     : !*rest;
}

bool remote_is_host(const char *text)
{
    struct destination destination = {0};
    bool valid = parse_destination(text, &destination);

    destination_clear(&destination);
    return valid;
}

static void append_quoted(GString *line, const char *word)
{
    g_autofree char *quoted = g_shell_quote(word);

    g_string_append_printf(line, " %s", quoted);
}

/* ssh hands this to a shell. */
static char *remote_command(const struct session *session, const char *command, char **words)
{
    GString *line = g_string_new("rdmactl");

    if (session->has_socket) {
        g_autofree char *option = g_strconcat("--socket=", session->socket, NULL);

        append_quoted(line, option);
    }
    if (session->vfio)
        g_string_append_printf(line, " --vfio=%s", session->vfio);
    if (session->json)
        g_string_append(line, " --json");
    if (session->has_timeout)
        g_string_append_printf(line, " --reply-timeout=%d", MAX(session->timeout_ms, 0) / 1000);
    append_quoted(line, command);
    for (; words && *words; words++)
        append_quoted(line, *words);
    return g_string_free(line, false);
}

/* NULL if $RDMAD_SSH cannot be split into words. */
static char **ssh_arguments(const struct session *session, const char *command, char **words)
{
    const char *program = g_getenv("RDMAD_SSH");
    g_autofree char *line = remote_command(session, command, words);
    g_auto(GStrv) start = NULL;
    g_autoptr(GStrvBuilder) all = g_strv_builder_new();
    struct destination destination = {0};

    if (!g_shell_parse_argv(program && *program ? program : "ssh", NULL, &start, NULL))
        return NULL;
    for (char **word = start; *word; word++)
        g_strv_builder_add(all, *word);
    g_strv_builder_add(all, "-xT");
    if (session->is_unattended)
        g_strv_builder_add(all, "-oBatchMode=yes");
    parse_destination(session->host, &destination);
    if (destination.port) {
        g_strv_builder_add(all, "-p");
        g_strv_builder_add(all, destination.port);
    }
    g_strv_builder_add(all, "--");
    g_strv_builder_add(all, destination.login);
    g_strv_builder_add(all, line);
    destination_clear(&destination);
    return g_strv_builder_end(all);
}

/* stream becomes ssh's input and output; with -1 it has this program's. */
static bool start_ssh(struct session *session, const char *command, char **words, int stream)
{
    g_auto(GStrv) arguments = ssh_arguments(session, command, words);
    posix_spawn_file_actions_t actions;

    if (!arguments) {
        fail(EXIT_UNREACHABLE, "RDMAD_SSH is not a command line.");
        return false;
    }
    posix_spawn_file_actions_init(&actions);
    if (stream >= 0) {
        posix_spawn_file_actions_adddup2(&actions, stream, STDIN_FILENO);
        posix_spawn_file_actions_adddup2(&actions, stream, STDOUT_FILENO);
    }

    int error = posix_spawnp(&session->ssh, *arguments, &actions, NULL, arguments, environ);

    posix_spawn_file_actions_destroy(&actions);
    if (error) {
        session->ssh = 0;
        fail(EXIT_UNREACHABLE, "Cannot run %s: %s.", *arguments, strerror(error));
    }
    return !error;
}

/* ssh's exit status, which is the remote command's unless ssh itself failed. */
static int wait_for_ssh(struct session *session)
{
    int status;
    bool exited = waitpid(session->ssh, &status, 0) > 0 && WIFEXITED(status);

    session->ssh = 0;
    return exited ? WEXITSTATUS(status) : SSH_FAILED;
}

void remote_close(struct session *session)
{
    if (session->ssh == 0)
        return;
    kill(session->ssh, SIGTERM);
    wait_for_ssh(session);
}

int remote_open(struct session *session)
{
    int pair[2];

    remote_close(session);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        fail(EXIT_UNREACHABLE, "Cannot make a socket for ssh: %s.", strerror(errno));
        return -1;
    }

    bool started = start_ssh(session, "bridge", NULL, pair[1]);

    close(pair[1]);
    if (started)
        return pair[0];
    close(pair[0]);
    return -1;
}

/* ssh, the remote shell or the remote rdmactl has given the details on standard error. */
static int explain_exit(const struct session *session, int status)
{
    if (status == SSH_FAILED)
        return fail(EXIT_UNREACHABLE, "Cannot reach %s through ssh.", session->host);
    if (status != SHELL_NOT_FOUND)
        return fail(EXIT_UNREACHABLE, "Cannot reach rdmad on %s.", session->host);
    fail(EXIT_UNREACHABLE, "There is no rdmactl on %s.", session->host);
    hint("It must be in the PATH that ssh gives to commands there.");
    return EXIT_UNREACHABLE;
}

int remote_explain(struct session *session, int error)
{
    if (error == ECONNRESET || error == EPIPE)
        return explain_exit(session, wait_for_ssh(session));
    fail(EXIT_UNREACHABLE, "Cannot reach rdmad on %s: %s.", session->host, strerror(error));
    if (error == EPROTO)
        hint("Check that the shell there prints nothing when it starts.");
    return EXIT_UNREACHABLE;
}

int remote_run(struct session *session, const char *command, char **words)
{
    if (!start_ssh(session, command, words, -1))
        return EXIT_UNREACHABLE;

    int status = wait_for_ssh(session);

    return status == SSH_FAILED || status == SHELL_NOT_FOUND ? explain_exit(session, status)
                                                             : status;
}
