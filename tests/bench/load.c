/* SPDX-License-Identifier: MIT */
/*
 * A client that costs as little as it can, for any server that answers JSON with JSON.
 *
 *     load SOCKET calls COUNT DEPTH MESSAGE...   sends the messages in turn, DEPTH in flight,
 *                                                and prints the seconds for each
 *     load SOCKET probe MESSAGE                  one a millisecond until standard input ends,
 *                                                and prints each round trip
 *     load SOCKET flaps COUNT DEVICE MESSAGE     subscribes with MESSAGE, and times port events
 */
#include "tests/bench/flap.h"

static int server;

/* Counts whole replies by their braces, since not every server ends them with a newline. */
static size_t receive(void)
{
    static char bytes[65536];
    static size_t depth;
    ssize_t length = read(server, bytes, sizeof(bytes) - 1);
    size_t replies = 0;

    require(length > 0, "read");
    bytes[length] = '\0';
    if (strstr(bytes, "\"error\":{") || strstr(bytes, "\"error\":\"")) {
        fprintf(stderr, "load: refused: %.500s\n", bytes);
        _exit(EXIT_FAILURE);
    }
    for (ssize_t i = 0; i < length; i++) {
        depth += bytes[i] == '{';
        replies += bytes[i] == '}' && --depth == 0;
    }
    return replies;
}

static void await_reply(void *unused __attribute__((unused)))
{
    while (receive() == 0)
        continue;
}

/* In one write. `messages` ends with NULL, and the next call goes on where this one stops. */
static void send_next(char **messages, size_t count)
{
    static char bytes[65536];
    static size_t next;
    char *end = bytes;

    while (count-- > 0) {
        require(end + strlen(messages[next]) < bytes + sizeof(bytes), "too much in flight");
        end = stpcpy(end, messages[next]);
        next = messages[next + 1] ? next + 1 : 0;
    }
    require(write(server, bytes, end - bytes) == end - bytes, "write");
}

static void time_calls(size_t count, size_t depth, char **messages)
{
    double start = now();

    for (size_t sent = 0, answered = 0; answered < count; answered += receive()) {
        size_t room = depth - (sent - answered), left = count - sent;
        size_t more = room < left ? room : left;

        if (more > 0)
            send_next(messages, more);
        sent += more;
    }
    printf("%.9f\n", (now() - start) / (double)count);
}

static void probe(char **messages)
{
    /* A percentile needs two samples at least. */
    for (int i = 0; poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1) == 0 || i < 2; i++) {
        double start = now();

        send_next(messages, 1);
        await_reply(NULL);
        printf("%.9f\n", now() - start);
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 3 ? argv[2] : "";

    server = argc > 1 ? wire_connect(argv[1], SOCK_STREAM) : 0;
    require(server >= 0, "connect");
    if (strcmp(mode, "calls") == 0 && argc > 5) {
        time_calls(count_of(argv[3]), count_of(argv[4]), argv + 5);
    } else if (strcmp(mode, "probe") == 0) {
        probe(argv + 3);
    } else if (strcmp(mode, "flaps") == 0 && argc == 6) {
        send_next(argv + 5, 1);
        await_reply(NULL);
        time_flaps(argv[4], count_of(argv[3]), await_reply, NULL);
    } else {
        fputs("usage: load SOCKET calls|probe|flaps ARGUMENT...\n", stderr);
        return 2;
    }
    return EXIT_SUCCESS;
}
