/* SPDX-License-Identifier: MIT */
/*
 * rdmactl run: sets the environment up, and becomes COMMAND. No process stays in between, so
 * signals, the terminal and the exit status are the program's own.
 */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "client/preload/settings.h"
#include "client/rdmactl/dispatch/command.h"
#include "client/rdmactl/run/executable.h"
#include "client/rdmactl/run/region.h"

/* As a shell's. */
enum {
    EXIT_CANNOT_EXECUTE = 126,
    EXIT_NOT_FOUND = 127,
};

/* In the build tree, in an installed tree that has been moved, or where it was installed. */
static char *find_library(void)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *home = g_path_get_dirname(self ?: ".");
    g_autofree char *root =
        g_strndup(home, g_str_has_suffix(home, RUN_BINDIR) ? strlen(home) - strlen(RUN_BINDIR) : 0);
    g_autofree char *moved = g_strconcat(root, RUN_LIBDIR, NULL);
    const char *const places[] = {"client/" LT_OBJDIR, moved, "../lib/" PACKAGE, RUN_LIBDIR};

    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *folder = g_canonicalize_filename(places[i], home);
        g_autofree char *path = g_build_filename(folder, RUN_LIBRARY, NULL);

        if (access(path, R_OK) == 0)
            return g_steal_pointer(&path);
    }
    return NULL;
}

/* First, so that it passes each call on to the others; and once, also inside another run. */
static int preload(void)
{
    g_autofree char *library = find_library();

    if (!library)
        return fail(EXIT_REFUSED, "Cannot find " RUN_LIBRARY ", which belongs in " RUN_LIBDIR ".");
    if (strpbrk(library, " :"))
        return fail(EXIT_REFUSED, "LD_PRELOAD cannot name '%s': it has a space or a colon.",
                    library);

    g_auto(GStrv) others = g_strsplit_set(g_getenv("LD_PRELOAD") ?: "", " :", -1);
    g_autoptr(GString) list = g_string_new(library);

    for (char **other = others; *other; other++) {
        if (**other && !g_str_has_suffix(*other, "/" RUN_LIBRARY))
            g_string_append_printf(list, ":%s", *other);
    }
    g_setenv("LD_PRELOAD", list->str, true);
    return EXIT_OK;
}

/* UCX writes some address vectors itself, from its own setting. */
static int set_mark(json_object *options, const char *name, unsigned most, const char *variable,
                    const char *ucx_variable)
{
    if (!member(options, name))
        return EXIT_OK;
    if (member_number(options, name) > most)
        return usage_error("--%s must be from 0 to %u.", name, most);
    g_setenv(variable, member_text(options, name), true);
    g_setenv(ucx_variable, member_text(options, name), true);
    return EXIT_OK;
}

static int check_usage(const struct session *session, json_object *options)
{
    if (!*session->program)
        return usage_error("run needs a command, as in 'rdmactl run -- ib_write_bw'.");
    if (session->host)
        return usage_error("run starts a program on this host, so it does not take --host.");
    if (member(options, "leaf") && !member(options, "region"))
        return usage_error("--leaf needs --region, in whose context the leaf is.");
    return EXIT_OK;
}

static int refuse_exec(const char *name, int error)
{
    fail(EXIT_REFUSED, "Cannot run '%s': %s.", name, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

static int set_environment(struct session *session, json_object *options)
{
    /* The program may change its folder. */
    g_autofree char *socket = g_canonicalize_filename(session->socket, NULL);
    int status = preload();

    if (session->has_socket || session->vfio || g_getenv("RDMAD_SOCKET"))
        g_setenv("RDMAD_SOCKET", strlen(socket) < RUN_MAX_SOCKET_PATH ? socket : session->socket,
                 true);
    /* With DevX, UCX opens its devices and connects its QPs past libibverbs. */
    if (first_member(options))
        g_setenv("UCX_IB_MLX5_DEVX", "n", true);
    if (status != EXIT_OK || !member(options, "region"))
        return status;
    return run_prepare_region(session, member_text(options, "region"),
                              member(options, "leaf") ? member_text(options, "leaf") : NULL);
}

static int run(struct session *session, json_object *options)
{
    int status = check_usage(session, options);

    if (status == EXIT_OK)
        status = set_mark(options, "tos", UINT8_MAX, RUN_TOS, "UCX_IB_TRAFFIC_CLASS");
    if (status == EXIT_OK)
        status = set_mark(options, "sl", 15, RUN_SL, "UCX_IB_SL");
    if (status != EXIT_OK)
        return status;

    g_autofree char *path = g_find_program_in_path(*session->program);

    if (path)
        status = executable_check(path);
    if (status == EXIT_OK)
        status = set_environment(session, options);
    if (status != EXIT_OK)
        return status;
    execvp(*session->program, session->program);
    return refuse_exec(*session->program, errno);
}

#define OPTIONS(X) \
    X(U32, tos, "Give all its traffic this traffic class, which is four times the DSCP") \
    X(U32, sl, "Give all its traffic this service level") \
    X(REF(region), region, \
      "Let it map this region at $RDMAD_REGION_PATH, and use the daemon's registration") \
    X(STRING, leaf, "Put all its QPs in this scheduling leaf of the region's tree", \
      .placeholder = "LEAF")
RD_PARAMS(run_options, OPTIONS);

COMMAND(run) = {
    .name = "run",
    .summary = "Run a program, explain its RDMA failures, and mark or shape its traffic",
    .params = run_options_record,
    .takes_program = true,
    .run = run,
};
