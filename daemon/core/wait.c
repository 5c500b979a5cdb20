/* SPDX-License-Identifier: MIT */
/* The queues of waiting requests, by topic, and noticing that their clients have gone. */
#include "daemon/core/wait.h"

#include "daemon/base/loop.h"
#include "daemon/base/thread.h"

#include <sys/epoll.h>
#include <unistd.h>

static GHashTable *topics; /* topic -> GQueue of rd_wait, never empty */
static uint64_t announcements;

/*
 * libevent cannot watch for a hang-up alone. A client that has only shut down its sending side, or
 * has sent further requests, still wants its answer. This set is open only while somebody waits.
 */
static int hangups_fd = -1;
static struct event *hangups;

static void close_if_unused(void)
{
    if (g_hash_table_size(topics) > 0)
        return;
    g_clear_pointer(&topics, g_hash_table_unref);
    g_clear_pointer(&hangups, event_free);
    close(hangups_fd);
    hangups_fd = -1;
}

static void end(struct rd_wait *wait)
{
    GQueue *queue = g_hash_table_lookup(topics, wait->topic);

    epoll_ctl(hangups_fd, EPOLL_CTL_DEL, wait->socket, NULL);
    g_queue_unlink(queue, &wait->link);
    if (g_queue_is_empty(queue))
        g_hash_table_remove(topics, wait->topic);
    rd_work_queue(&wait->work);
    close_if_unused();
}

static void on_hangup(int fd, short what G_GNUC_UNUSED, void *data G_GNUC_UNUSED)
{
    struct epoll_event event;

    if (epoll_wait(fd, &event, 1, 0) < 1)
        return;

    struct rd_wait *wait = event.data.ptr;

    wait->is_abandoned = true;
    end(wait);
}

static int open_hangups(void)
{
    hangups_fd = epoll_create1(EPOLL_CLOEXEC);
    if (hangups_fd < 0)
        return rd_errno();
    topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    hangups = rd_event_new(hangups_fd, EV_READ | EV_PERSIST, on_hangup, NULL);
    event_add(hangups, NULL);
    return 0;
}

int rd_wait_begin(struct rd_wait *wait)
{
    rd_assert_on_loop();
    /* What it waits for may have come while it was being tried. */
    if (wait->announcements != announcements) {
        rd_work_queue(&wait->work);
        return 0;
    }

    int r = topics ? 0 : open_hangups();

    if (r < 0)
        return r;
    if (epoll_ctl(hangups_fd, EPOLL_CTL_ADD, wait->socket,
                  &(struct epoll_event){.events = EPOLLHUP, .data.ptr = wait}) < 0) {
        r = rd_errno();
        close_if_unused();
        return r;
    }
    if (!g_hash_table_contains(topics, wait->topic))
        g_hash_table_insert(topics, g_strdup(wait->topic), g_new0(GQueue, 1));
    wait->link = (GList){.data = wait};
    g_queue_push_tail_link(g_hash_table_lookup(topics, wait->topic), &wait->link);
    return 0;
}

void rd_wait_announce(const char *topic)
{
    announcements++;
    for (GQueue *queue; topics && (queue = g_hash_table_lookup(topics, topic));)
        end(g_queue_peek_head(queue));
}

uint64_t rd_wait_announcements(void)
{
    return announcements;
}

void rd_waits_stop(void)
{
    announcements++;
    while (topics) {
        GHashTableIter all;
        void *queue = NULL;

        g_hash_table_iter_init(&all, topics);
        g_hash_table_iter_next(&all, NULL, &queue);
        end(g_queue_peek_head(queue));
    }
}
