/* SPDX-License-Identifier: MIT */
/* The verbs that a program finds here first, by linking or by dlvsym(). */
#include "client/preload/entry/entry.h"
#include "client/preload/line.h"

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define TEXT_OF(name) #name
#define EXPANDED_TEXT_OF(name) TEXT_OF(name)

struct search {
    const char *prefix;
    char path[PATH_MAX];
};

static const struct run_module *module;

static int match_library(struct dl_phdr_info *library, size_t size, void *data)
{
    struct search *search = data;
    const char *slash = strrchr(library->dlpi_name, '/');

    (void)size;
    if (!slash || strncmp(slash + 1, search->prefix, strlen(search->prefix)) != 0)
        return 0;
    snprintf(search->path, sizeof(search->path), "%s", library->dlpi_name);
    return 1;
}

/* The copy that the program has loaded, which may have another name, as in a Python wheel. */
static void *open_library(const char *name)
{
    struct search search = {.prefix = name};

    if (!dl_iterate_phdr(match_library, &search))
        snprintf(search.path, sizeof(search.path), "%s.so.1", name);
    return dlopen(search.path, RTLD_LAZY);
}

/* RTLD_NEXT does not reach a library that dlopen() has loaded for a plug-in. */
static void *find_next(const char *name)
{
    int saved = errno;
    void *function = dlsym(RTLD_NEXT, name);
    void *library = function ? NULL : open_library(name[0] == 'm' ? "libmlx5" : "libibverbs");

    if (library)
        function = dlsym(library, name);
    errno = saved;
    return function;
}

#define FORWARDER(result, name, version, parameters, arguments) \
    static result next_##name parameters \
    { \
        static __typeof__(name) *_Atomic next; \
        if (!next) \
            next = find_next(#name); \
        if (next) \
            return next arguments; \
        errno = ENOSYS; \
        return _Generic((result)0, int : ENOSYS, default : NULL); \
    }
RUN_CALLS(FORWARDER)

#define FORWARDER_MEMBER(result, name, version, parameters, arguments) .name = next_##name,
static const struct run_calls next_calls = {RUN_CALLS(FORWARDER_MEMBER)};

/* Returns why it cannot be loaded, or NULL. */
static const char *open_module(void)
{
    char path[PATH_MAX];
    Dl_info self;

    /* The other half would load a second libibverbs, and mix the objects of the two. */
    if (open_library("libibverbs") != dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD))
        return "the program has a libibverbs of its own, under another name";
    if (!dladdr(&module, &self) || !strrchr(self.dli_fname, '/'))
        return "the folder of " RUN_LIBRARY " is unknown";
    snprintf(path, sizeof(path), "%.*s/" RUN_MODULE_LIBRARY,
             (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname);

    void *library = dlopen(path, RTLD_NOW);

    module = library ? dlsym(library, EXPANDED_TEXT_OF(RUN_MODULE)) : NULL;
    return module ? NULL : dlerror();
}

static void load_module(void)
{
    int saved = errno;
    const char *reason = open_module();
    struct line line = {0};

    if (module) {
        module->start(run_settings(), &next_calls);
    } else {
        line_add(&line, "This process runs as it would without rdmactl run: %s.", reason);
        line_print(line.text);
    }
    errno = saved;
}

const struct run_module *run_module(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load_module);
    return module;
}

#define ENTRY(result, name, version, parameters, arguments) \
    static result enter_##name parameters \
    { \
        return (run_module() ? &module->calls : &next_calls)->name arguments; \
    } \
    EXPORTED __typeof__(name) name __attribute__((alias("enter_" #name)));
RUN_CALLS(ENTRY)

#define ENTRY_ROW(result, name, version, parameters, arguments) {#name, version, enter_##name},
static const struct entry {
    const char *name;
    const char *version;
    void *function;
} entries[] = {RUN_CALLS(ENTRY_ROW)};

static const struct entry *find_entry(const char *name, const char *version)
{
    for (size_t i = 0; i < sizeof(entries) / sizeof(*entries); i++) {
        if (strcmp(entries[i].name, name) == 0 && strcmp(entries[i].version, version) == 0)
            return &entries[i];
    }
    return NULL;
}

/* A library that is preloaded after this one, and wraps the same call, wants the real one. */
__attribute__((noinline)) static bool wraps_too(const void *caller, const char *name)
{
    void *next = dlsym(RTLD_NEXT, name);
    Dl_info asking, wrapping;

    return next && dladdr(caller, &asking) && dladdr(next, &wrapping) &&
           asking.dli_fbase == wrapping.dli_fbase;
}

/* The C library takes the meaning of RTLD_NEXT from the return address, so this must be a jump. */
#if __has_attribute(musttail)
#define TAIL_CALL __attribute__((musttail))
#define MAKES_TAIL_CALLS
#else
#define TAIL_CALL
#define MAKES_TAIL_CALLS __attribute__((optimize("O2", "optimize-sibling-calls")))
#endif

EXPORTED MAKES_TAIL_CALLS void *dlvsym(void *handle, const char *name, const char *version)
{
    __typeof__(dlvsym) *look_up = NEXT(dlvsym);
    const struct entry *entry = handle == RTLD_NEXT ? NULL : find_entry(name, version);

    if (entry && !wraps_too(__builtin_return_address(0), name))
        return look_up(handle, name, version) ? entry->function : NULL;
    TAIL_CALL return look_up(handle, name, version);
}
