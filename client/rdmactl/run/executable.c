/* SPDX-License-Identifier: MIT */
/* Whether the loader will preload a library into a program. */
#include "client/rdmactl/run/executable.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "client/rdmactl/base/term.h"

/* The kernel's limits on a script's first line, and on scripts that interpret scripts. */
#define MAX_FIRST_LINE 256
#define MAX_SCRIPT_DEPTH 5

/* The linker puts this program's own header here. */
extern const ElfW(Ehdr)
    __ehdr_start; // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* In each of these cases the loader ignores LD_PRELOAD. */
static const char *gained_privilege(const char *path)
{
    struct statvfs filesystem;
    struct stat file;

    if (stat(path, &file) < 0 || (statvfs(path, &filesystem) == 0 && filesystem.f_flag & ST_NOSUID))
        return NULL;

    bool can_change_ids = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;

    if (can_change_ids && file.st_mode & S_ISUID && file.st_uid != getuid())
        return "is set-uid";
    if (can_change_ids && file.st_mode & S_ISGID && file.st_mode & S_IXGRP &&
        file.st_gid != getgid())
        return "is set-gid";
    return getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0
               ? "has file capabilities"
               : NULL;
}

static const char *wrong_linking(int fd, const ElfW(Ehdr) * header, const char *path)
{
    g_autofree char *name = g_path_get_basename(path);
    ElfW(Phdr) segment;

    if (header->e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
        header->e_machine != __ehdr_start.e_machine)
        return "is built for another architecture";
    for (size_t i = 0; i < header->e_phnum; i++) {
        char loader[256] = "";

        if (pread(fd, &segment, sizeof(segment), (off_t)(header->e_phoff + i * sizeof(segment))) !=
            sizeof(segment))
            return NULL;
        if (segment.p_type == PT_INTERP)
            return pread(fd, loader, sizeof(loader) - 1, (off_t)segment.p_offset) > 0 &&
                           strstr(loader, "ld-musl")
                       ? "is built for musl"
                       : NULL;
    }
    /* The loader itself names no loader. */
    return g_str_has_prefix(name, "ld-") || g_str_has_prefix(name, "ld.so")
               ? NULL
               : "is statically linked";
}

/* For a script, this sets *interpreter instead. */
static const char *find_obstacle(const char *path, char **interpreter)
{
    union {
        ElfW(Ehdr) header;
        char text[MAX_FIRST_LINE + 1];
    } start = {.text = ""};
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : pread(fd, start.text, MAX_FIRST_LINE, 0);
    const char *obstacle = NULL;

    if (g_str_has_prefix(start.text, "#!")) {
        const char *word = start.text + 2 + strspn(start.text + 2, " \t");

        *interpreter = g_strndup(word, strcspn(word, " \t\n"));
    } else {
        obstacle = gained_privilege(path);
    }
    if (!obstacle && length >= (ssize_t)sizeof(start.header) &&
        g_str_has_prefix(start.text, ELFMAG))
        obstacle = wrong_linking(fd, &start.header, path);
    if (fd >= 0)
        close(fd);
    return obstacle;
}

int executable_check(const char *path)
{
    g_autofree char *program = g_strdup(path);

    for (int depth = 0; program && depth < MAX_SCRIPT_DEPTH; depth++) {
        char *interpreter = NULL;
        const char *obstacle = find_obstacle(program, &interpreter);

        if (obstacle) {
            fail(EXIT_REFUSED, "%s %s, so it would not load the library of rdmactl run.", program,
                 obstacle);
            hint("If it only starts the RDMA program, put 'rdmactl run' after it instead.");
            return EXIT_REFUSED;
        }
        g_free(program);
        program = interpreter;
    }
    return EXIT_OK;
}
