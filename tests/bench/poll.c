/* SPDX-License-Identifier: MIT */
/* Usage: poll COUNT. Prints the seconds for a poll of an empty CQ, plain and extended. */
#include "tests/bench/timing.h"

#include <errno.h>
#include <infiniband/verbs.h>

#define BATCHES 20

/* The quickest batch is the one that nothing has interrupted. */
static double time_polls(struct ibv_cq *cq, struct ibv_cq_ex *extended, size_t count)
{
    struct ibv_poll_cq_attr attr = {0};
    struct ibv_wc completion;
    double least = 0;

    for (int batch = 0; batch < BATCHES; batch++) {
        double start = now();

        for (size_t i = 0; i < count; i++)
            require(cq ? ibv_poll_cq(cq, 1, &completion) == 0
                       : ibv_start_poll(extended, &attr) == ENOENT,
                    "a poll");

        double seconds = (now() - start) / (double)count;

        least = batch && least < seconds ? least : seconds;
    }
    return least;
}

int main(int argc, char **argv)
{
    require(argc == 2, "usage");

    struct ibv_device **list = MUST(ibv_get_device_list(NULL));
    struct ibv_context *context = MUST(ibv_open_device(MUST(list[0])));
    struct ibv_cq *cq = MUST(ibv_create_cq(context, 16, NULL, NULL, 0));
    struct ibv_cq_ex *extended =
        MUST(ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){.cqe = 16}));

    printf("%g %g\n", time_polls(cq, NULL, count_of(argv[1])),
           time_polls(NULL, extended, count_of(argv[1])));
    ibv_destroy_cq(ibv_cq_ex_to_cq(extended));
    ibv_destroy_cq(cq);
    ibv_close_device(context);
    ibv_free_device_list(list);
    return 0;
}
