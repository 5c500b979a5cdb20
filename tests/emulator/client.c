/* SPDX-License-Identifier: MIT */
/* Uses a device as a hardened daemon does: from threads, unprivileged and not dumpable. */

#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    THREADS = 8,
    ROUNDS = 20,
    NOBODY = 65534,
};

static void require(int condition, const char *what)
{
    if (!condition) {
        perror(what);
        exit(EXIT_FAILURE);
    }
}

static void *work(void *context)
{
    char buffer[64] = "";

    for (int i = 0; i < ROUNDS; i++) {
        struct ibv_pd *pd = ibv_alloc_pd(context);
        struct ibv_mr *mr = pd ? ibv_reg_mr(pd, buffer, sizeof(buffer), 0) : NULL;

        /* The libraries clean up between a failure and its report. */
        errno = EDOM;
        require(mr && !ibv_dereg_mr(mr) && !ibv_dealloc_pd(pd), "a verb");
        require(errno == EDOM, "a call that succeeded has changed errno");
    }
    return NULL;
}

int main(void)
{
    pthread_t threads[THREADS];
    struct ibv_context *context;
    struct ibv_device **list;
    sigset_t all;

    require(getuid() != 0 || setuid(NOBODY) == 0, "setuid");
    prctl(PR_SET_DUMPABLE, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);

    list = ibv_get_device_list(NULL);
    context = list && list[0] ? ibv_open_device(list[0]) : NULL;
    require(context != NULL, "ibv_open_device");
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, context);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ibv_close_device(context);
    ibv_free_device_list(list);
    printf("%d threads registered memory; dumpable: %d\n", THREADS, prctl(PR_GET_DUMPABLE));
    /* LeakSanitizer has to trace the process. */
    prctl(PR_SET_DUMPABLE, 1);
    return 0;
}
