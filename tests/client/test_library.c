/* SPDX-License-Identifier: MIT */
/*
 * librdmad against a scripted server on a private socket. The server is this same thread: ids count
 * from 1, so a test writes the answer first and then makes the call.
 */
#include <check.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/rdmad.h"

#define RESULT(id, value) "{\"id\":" #id ",\"result\":" value "}\n"
#define FAILURE(id, name) \
    "{\"id\":" #id ",\"error\":{\"code\":-32000,\"message\":\"No.\",\"data\":{\"errno\":\"" name \
    "\"}}}\n"
#define EVENT(seq) "{\"method\":\"event\",\"params\":{\"seq\":" #seq "}}\n"
#define REQUEST(id, method, rest) \
    "{\"jsonrpc\":\"2.0\",\"id\":" #id ",\"method\":\"" method "\"" rest "}\n"
#define COUNT(array) (int)(sizeof(array) / sizeof((array)[0]))

static char folder[64];
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static int listener;
static int server;
static int fds_at_start;
static struct rdmad *client;
static char seen[256];

union one_fd {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static int count_open_fds(void)
{
    DIR *dir = opendir("/proc/self/fd");
    int count = 0;

    ck_assert_ptr_nonnull(dir);
    while (readdir(dir))
        count++;
    closedir(dir);
    return count;
}

static void note(const char *what, int number)
{
    size_t used = strlen(seen);

    snprintf(seen + used, sizeof(seen) - used, "%s%d ", what, number);
}

static void note_event(struct rdmad *from, const char *method, struct json_object *params,
                       void *userdata)
{
    (void)userdata;
    ck_assert_ptr_eq(from, client);
    note(method, json_object_get_int(json_object_object_get(params, "seq")));
}

static void note_reply(struct rdmad *from, int status, struct rdmad_reply *reply, void *label)
{
    (void)from;
    note(label, status < 0 ? status : json_object_get_int(rdmad_reply_result(reply)));
}

static void setup(void)
{
    fds_at_start = count_open_fds();
    seen[0] = '\0';
    snprintf(folder, sizeof(folder), "/tmp/librdmad-test-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(folder));
    snprintf(address.sun_path, sizeof(address.sun_path), "%s/socket", folder);
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(listener, (struct sockaddr *)&address, sizeof(address)), 0);
    ck_assert_int_eq(listen(listener, 4), 0);
    setenv("RDMAD_SOCKET", address.sun_path, 1);
    ck_assert_int_eq(rdmad_connect(NULL, &client), 0);
    rdmad_set_notify(client, note_event, NULL);
    server = accept(listener, NULL, NULL);
}

static void teardown(void)
{
    rdmad_close(client);
    close(server);
    close(listener);
    unlink(address.sun_path);
    rmdir(folder);
    ck_assert_int_eq(count_open_fds(), fds_at_start);
}

static void say(const char *text)
{
    ck_assert_int_eq(write(server, text, strlen(text)), strlen(text));
}

/* Returns the read end of a pipe that holds one byte. */
static int marked_fd(char mark)
{
    int ends[2];

    ck_assert_int_eq(pipe(ends), 0);
    ck_assert_int_eq(write(ends[1], &mark, 1), 1);
    close(ends[1]);
    return ends[0];
}

static char take_mark(int fd)
{
    char mark = 0;

    ck_assert_int_eq(read(fd, &mark, 1), 1);
    close(fd);
    return mark;
}

static void say_with_fd(const char *text, char mark)
{
    int fd = marked_fd(mark);
    union one_fd control = {{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec iov = {(char *)text, strlen(text)};
    struct msghdr message = {NULL, 0, &iov, 1, &control, sizeof(control), 0};

    memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof(fd));
    ck_assert_int_eq(sendmsg(server, &message, 0), iov.iov_len);
    close(fd);
}

/* Returns the descriptor that came with the text, or -1. */
static int expect(const char *text)
{
    char got[512] = "";
    int fd = -1;
    union one_fd control;
    struct iovec iov = {got, strlen(text)};
    struct msghdr message = {NULL, 0, &iov, 1, &control, sizeof(control), 0};

    ck_assert_int_gt(recvmsg(server, &message, 0), 0);
    ck_assert_str_eq(got, text);
    if (message.msg_controllen > 0)
        memcpy(&fd, control.bytes + CMSG_LEN(0), sizeof(fd));
    return fd;
}

static void hang_up(void)
{
    close(server);
    server = -1;
}

static void call_async(char *label)
{
    ck_assert_int_eq(rdmad_call_async(client, "m", NULL, NULL, 0, note_reply, label), 0);
}

START_TEST(call_returns_the_result)
{
    struct rdmad_reply *reply;

    say(RESULT(1, "7"));
    ck_assert_int_eq(rdmad_call(client, "a.b", json_tokener_parse("{\"x\":1}"), &reply), 0);
    expect(REQUEST(1, "a.b", ",\"params\":{\"x\":1}"));
    ck_assert_int_eq(json_object_get_int(rdmad_reply_result(reply)), 7);
    ck_assert_ptr_null(rdmad_reply_error(reply));
    rdmad_reply_free(reply);
}
END_TEST

static const struct {
    const char *text;
    int status;
} refusals[] = {
    {FAILURE(1, "EBUSY"), -EBUSY},
    {FAILURE(1, "EOPNOTSUPP"), -EOPNOTSUPP},
    {FAILURE(1, "ENEVERHEARDOF"), -EREMOTEIO},
    {FAILURE(null, "EMSGSIZE"), -EMSGSIZE},
    {"{\"id\":1,\"error\":{\"code\":-32601,\"message\":\"No.\"}}\n", -ENOSYS},
};

START_TEST(refusal_gives_errno_and_sentence)
{
    struct rdmad_reply *reply;

    say(refusals[_i].text);
    ck_assert_int_eq(rdmad_call(client, "m", NULL, &reply), refusals[_i].status);
    ck_assert_str_eq(rdmad_strerror(refusals[_i].status, reply), "No.");
    ck_assert_ptr_null(rdmad_reply_result(reply));
    rdmad_reply_free(reply);
    say(RESULT(2, "{}"));
    ck_assert_int_eq(rdmad_call(client, "m", NULL, NULL), 0);
}
END_TEST

static const char *const nonsense[] = {
    "hello\n",      "[1]\n",           "{\"id\":1}\n",
    RESULT(9, "1"), RESULT(1, "1} {"), RESULT(1, "1,\"fds\":1"),
    "{\"id\":\n",   RESULT(null, "1"), RESULT(1, "1,\"fds\":-1"),
};

START_TEST(nonsense_ends_the_connection)
{
    struct rdmad_reply *reply;

    say(nonsense[_i]);
    ck_assert_int_eq(rdmad_call(client, "m", NULL, &reply), -EPROTO);
    ck_assert_ptr_null(reply);
    ck_assert_int_eq(rdmad_call(client, "m", json_object_new_object(), NULL), -EPROTO);
}
END_TEST

START_TEST(late_reply_is_not_taken_for_the_next)
{
    struct rdmad_reply *reply;

    rdmad_set_timeout(client, 10);
    ck_assert_int_eq(rdmad_call(client, "slow", NULL, &reply), -ETIMEDOUT);
    ck_assert_ptr_null(reply);
    rdmad_set_timeout(client, -1);
    say_with_fd(RESULT(1, "1,\"fds\":1"), 'a');
    say(RESULT(2, "2"));
    ck_assert_int_eq(rdmad_call(client, "m", NULL, &reply), 0);
    ck_assert_int_eq(json_object_get_int(rdmad_reply_result(reply)), 2);
    ck_assert_uint_eq(rdmad_reply_fd_count(reply), 0);
    rdmad_reply_free(reply);
}
END_TEST

START_TEST(reason_for_hanging_up_is_reported)
{
    struct rdmad_reply *reply;

    say(FAILURE(null, "EDQUOT"));
    hang_up();
    ck_assert_int_eq(rdmad_call(client, "m", NULL, &reply), -EDQUOT);
    ck_assert_ptr_nonnull(rdmad_reply_error(reply));
    rdmad_reply_free(reply);
    ck_assert_int_eq(rdmad_call(client, "m", NULL, NULL), -ECONNRESET);
}
END_TEST

START_TEST(messages_may_be_split_anywhere)
{
    call_async("a");
    call_async("b");
    for (const char *next = RESULT(1, "5") EVENT(3) RESULT(2, "6"); *next; next++) {
        say((char[]){*next, '\0'});
        ck_assert_int_eq(rdmad_dispatch(client), 0);
    }
    ck_assert_str_eq(seen, "a5 event3 b6 ");
    ck_assert_int_eq(rdmad_wait(client, 0), -ETIMEDOUT);
}
END_TEST

START_TEST(large_messages_never_block)
{
    enum {
        SIZE = 3 << 20
    };
    char *bytes = malloc(SIZE);
    ssize_t got = 0;

    memset(bytes, ' ', SIZE);
    ck_assert_int_eq(rdmad_call_async(client, "m", json_object_new_string_len(bytes, SIZE), NULL, 0,
                                      note_reply, "big"),
                     0);
    ck_assert_int_eq(rdmad_get_poll_events(client), POLLIN | POLLOUT);
    for (size_t total = 0; total < SIZE || bytes[got - 1] != '\n'; total += got) {
        got = read(server, bytes, SIZE);
        ck_assert_int_gt(got, 0);
        ck_assert_int_eq(rdmad_dispatch(client), 0);
    }
    ck_assert_int_eq(rdmad_get_poll_events(client), POLLIN);

    memset(bytes, ' ', SIZE);
    say("{\"id\":1,");
    for (int i = 0; i < 100; i++) {
        ck_assert_int_eq(write(server, bytes, 30000), 30000);
        ck_assert_int_eq(rdmad_dispatch(client), 0);
    }
    say("\"result\":4}\n");
    ck_assert_int_eq(rdmad_wait(client, -1), 0);
    ck_assert_str_eq(seen, "big4 ");
    free(bytes);
}
END_TEST

START_TEST(descriptors_travel_with_their_messages)
{
    struct rdmad_reply *reply;
    int fd = marked_fd('q');

    call_async("first");
    say_with_fd(RESULT(1, "1,\"fds\":1"), 'a');
    say_with_fd(RESULT(2, "2,\"fds\":1"), 'b');
    ck_assert_int_eq(rdmad_call_fds(client, "m", NULL, &fd, 1, &reply), 0);
    ck_assert_int_eq(close(fd), 0);
    ck_assert_int_eq(expect(REQUEST(1, "m", "")), -1);
    ck_assert_int_eq(take_mark(expect(REQUEST(2, "m", ",\"fds\":1"))), 'q');

    fd = rdmad_reply_take_fd(reply, 0);
    ck_assert_int_eq(fcntl(fd, F_GETFD), FD_CLOEXEC);
    ck_assert_int_eq(take_mark(fd), 'b');
    ck_assert_int_eq(rdmad_reply_take_fd(reply, 0), -EBADF);
    ck_assert_int_eq(rdmad_reply_take_fd(reply, 1), -EBADF);
    rdmad_reply_free(reply);
}
END_TEST

START_TEST(bad_arguments_send_nothing)
{
    struct rdmad *other;
    char path[200] = "";
    int fds[] = {listener, -1};

    ck_assert_int_eq(rdmad_call_fds(client, "m", NULL, fds, 2, NULL), -EBADF);
    ck_assert_int_eq(rdmad_call_fds(client, "m", NULL, fds, RDMAD_MAX_FDS + 1, NULL), -EINVAL);
    ck_assert_int_eq(rdmad_call(client, NULL, json_object_new_object(), NULL), -EINVAL);
    ck_assert_int_eq(recv(server, path, 1, MSG_DONTWAIT), -1);
    snprintf(path, sizeof(path), "%s/%0120d", folder, 0);
    ck_assert_int_eq(rdmad_connect(path, &other), -ENAMETOOLONG);
    ck_assert_ptr_null(other);
}
END_TEST

START_TEST(every_handler_runs_once)
{
    char expected[64];

    call_async("a");
    call_async("b");
    say(RESULT(1, "1"));
    if (_i == 0) {
        hang_up();
        while (rdmad_wait(client, -1) == 0)
            continue;
    } else {
        ck_assert_int_eq(rdmad_wait(client, -1), 0);
    }
    rdmad_close(client);
    client = NULL;
    snprintf(expected, sizeof(expected), "a1 b%d ", _i == 0 ? -ECONNRESET : -ECANCELED);
    ck_assert_str_eq(seen, expected);
}
END_TEST

static void call_from_handler(struct rdmad *from, const char *method, struct json_object *params,
                              void *userdata)
{
    rdmad_set_notify(from, note_event, NULL);
    note_event(from, method, params, userdata);
    say(EVENT(2) RESULT(1, "1") RESULT(2, "2"));
    note("inner", rdmad_call(from, "inner", NULL, NULL));
}

START_TEST(handlers_may_call_and_do_not_nest)
{
    rdmad_set_notify(client, call_from_handler, NULL);
    say(EVENT(1));
    note("outer", rdmad_call(client, "outer", NULL, NULL));
    ck_assert_str_eq(seen, "event1 inner0 event2 outer0 ");
}
END_TEST

#define RENEWAL(id, since) \
    REQUEST(id, "event.subscribe", ",\"params\":{\"device\":\"d\",\"since\":" #since "}")

static const struct {
    const char *before;
    const char *dialogue[5]; /* what the next daemon expects and says, in turn */
    const char *seen;
} resumptions[] = {
    {RESULT(1, "{\"seq\":4}"), {RENEWAL(2, 4), RESULT(2, "{\"seq\":5}") EVENT(5)}, "event5 "},
    {RESULT(1, "{\"seq\":4}") EVENT(6),
     {RENEWAL(2, 6), RESULT(2, "{\"seq\":9}") EVENT(9)},
     "event6 event9 "},
    {RESULT(1, "{\"seq\":4}"),
     {RENEWAL(2, 4), RESULT(2, "{\"seq\":1}"), RENEWAL(3, 0), RESULT(3, "{\"seq\":1}") EVENT(1)},
     "event1 "},
};

START_TEST(reconnect_resumes_the_subscription)
{
    int status;

    say(resumptions[_i].before);
    ck_assert_int_eq(
        rdmad_call(client, "event.subscribe", json_tokener_parse("{\"device\":\"d\"}"), NULL), 0);
    hang_up();
    ck_assert_int_eq(rdmad_wait(client, -1), -ECONNRESET);

    pid_t next_daemon = check_fork();

    if (next_daemon == 0) {
        server = accept(listener, NULL, NULL);
        for (const char *const *line = resumptions[_i].dialogue; *line; line += 2) {
            expect(line[0]);
            say(line[1]);
        }
        _exit(0);
    }
    ck_assert_int_eq(rdmad_reconnect(client), 0);
    ck_assert_str_eq(seen, resumptions[_i].seen);
    ck_assert_int_eq(waitpid(next_daemon, &status, 0), next_daemon);
    ck_assert_int_eq(status, 0);
}
END_TEST

START_TEST(reconnect_forgets_an_ended_subscription)
{
    say(RESULT(1, "{\"seq\":4}"));
    ck_assert_int_eq(rdmad_call(client, "event.subscribe", NULL, NULL), 0);
    say(RESULT(2, "{}"));
    ck_assert_int_eq(rdmad_call(client, "event.unsubscribe", NULL, NULL), 0);
    hang_up();
    ck_assert_int_eq(rdmad_reconnect(client), 0);
    server = accept(listener, NULL, NULL);
    call_async("a");
    expect(REQUEST(3, "m", ""));

    unlink(address.sun_path);
    ck_assert_int_eq(rdmad_reconnect(client), -ENOENT);
    say(RESULT(3, "1"));
    ck_assert_int_eq(rdmad_wait(client, -1), 0);
    ck_assert_str_eq(seen, "a1 ");
}
END_TEST

START_TEST(adopted_socket_works_but_cannot_reconnect)
{
    int fd = dup(rdmad_get_fd(client));

    rdmad_close(client);
    ck_assert_int_eq(rdmad_connect_fd(fd, &client), 0);
    say(RESULT(1, "1"));
    ck_assert_int_eq(rdmad_call(client, "m", NULL, NULL), 0);
    ck_assert_int_eq(rdmad_reconnect(client), -EOPNOTSUPP);
}
END_TEST

/* rdmactl bridge writes to it with blocking calls, for as long as the daemon holds them up. */
START_TEST(socket_keeps_no_time_limit_from_connecting)
{
    struct timeval limit;
    socklen_t size = sizeof(limit);

    ck_assert_int_eq(getsockopt(rdmad_get_fd(client), SOL_SOCKET, SO_SNDTIMEO, &limit, &size), 0);
    ck_assert(limit.tv_sec == 0 && limit.tv_usec == 0);
}
END_TEST

int main(void)
{
    Suite *suite = suite_create("librdmad");
    TCase *tests = tcase_create("scripted server");

    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, setup, teardown);
    tcase_add_test(tests, call_returns_the_result);
    tcase_add_loop_test(tests, refusal_gives_errno_and_sentence, 0, COUNT(refusals));
    tcase_add_loop_test(tests, nonsense_ends_the_connection, 0, COUNT(nonsense));
    tcase_add_test(tests, late_reply_is_not_taken_for_the_next);
    tcase_add_test(tests, reason_for_hanging_up_is_reported);
    tcase_add_test(tests, messages_may_be_split_anywhere);
    tcase_add_test(tests, large_messages_never_block);
    tcase_add_test(tests, descriptors_travel_with_their_messages);
    tcase_add_test(tests, bad_arguments_send_nothing);
    tcase_add_loop_test(tests, every_handler_runs_once, 0, 2);
    tcase_add_test(tests, handlers_may_call_and_do_not_nest);
    tcase_add_loop_test(tests, reconnect_resumes_the_subscription, 0, COUNT(resumptions));
    tcase_add_test(tests, reconnect_forgets_an_ended_subscription);
    tcase_add_test(tests, adopted_socket_works_but_cannot_reconnect);
    tcase_add_test(tests, socket_keeps_no_time_limit_from_connecting);
    suite_add_tcase(suite, tests);

    SRunner *runner = srunner_create(suite);

    srunner_run_all(runner, CK_ENV);

    int failed = srunner_ntests_failed(runner);

    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
