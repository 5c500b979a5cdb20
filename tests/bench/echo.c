/* SPDX-License-Identifier: MIT */
/*
 * The least that a libevent server can do: it sends back what it reads, and parses nothing.
 *
 *     echo SOCKET        answers from the loop
 *     echo SOCKET hop    hands each read to a thread and back first
 */
#include "tests/bench/timing.h"

#include <event2/event.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

static struct event_base *loop;
static bool hops;
static sem_t handed_over;
static int doorbell;

/* One read is under way at a time, which is all that the benchmark asks for. */
static struct {
    int client;
    ssize_t length;
    char bytes[65536];
} received;

static void answer(void)
{
    require(write(received.client, received.bytes, received.length) == received.length, "write");
}

static void *hand_back(void *unused)
{
    while (sem_wait(&handed_over) == 0)
        eventfd_write(doorbell, 1);
    return unused;
}

static void on_doorbell(int fd, short what __attribute__((unused)),
                        void *unused __attribute__((unused)))
{
    eventfd_t rings;

    eventfd_read(fd, &rings);
    answer();
}

static void on_readable(int client, short what __attribute__((unused)), void *watch)
{
    ssize_t length = read(client, received.bytes, sizeof(received.bytes));

    if (length <= 0) {
        event_free(watch);
        close(client);
        return;
    }
    received.client = client;
    received.length = length;
    if (hops)
        sem_post(&handed_over);
    else
        answer();
}

static void watch(int fd, event_callback_fn callback)
{
    require(fd >= 0, "descriptor");
    event_add(MUST(event_new(loop, fd, EV_READ | EV_PERSIST, callback, event_self_cbarg())), NULL);
}

static void on_connection(int listener, short what __attribute__((unused)),
                          void *unused __attribute__((unused)))
{
    watch(accept(listener, NULL, NULL), on_readable);
}

int main(int argc, char **argv)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    pthread_t thread;

    if (argc < 2) {
        fputs("usage: echo SOCKET [hop]\n", stderr);
        return 2;
    }
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
    require(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0, argv[1]);
    require(listen(listener, SOMAXCONN) == 0, "listen");
    loop = MUST(event_base_new());
    watch(listener, on_connection);
    hops = argc > 2;
    if (hops) {
        sem_init(&handed_over, 0, 0);
        doorbell = eventfd(0, 0);
        watch(doorbell, on_doorbell);
        require(pthread_create(&thread, NULL, hand_back, NULL) == 0, "pthread_create");
    }
    return event_base_dispatch(loop);
}
