/* SPDX-License-Identifier: MIT */
/* Fetching and wiping keys and credentials. */
#include "daemon/base/secret.h"

#include "daemon/base/thread.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_SECRET 128
#define PIPE_TIMEOUT_MS 10000
#define USED_STACK_BYTES (64 * 1024)

static char *field_of(const struct rd_secret *secret)
{
    if (secret->credential)
        return g_strdup("systemd_credential");
    return g_strconcat(secret->field, secret->fd ? "_fd" : "", NULL);
}

static int check_length(struct rd_error *error, const struct rd_secret *secret, size_t length)
{
    if (length == secret->length)
        return 0;

    g_autofree char *field = field_of(secret);

    return rd_fail_param(error, field, "\"%s\" must give exactly %zu bytes here, and gives %s.",
                         field, secret->length, length < secret->length ? "fewer" : "more");
}

int rd_secret_check(struct rd_error *error, const struct rd_secret *secret)
{
    if (!!secret->bytes + !!secret->fd + !!secret->credential != 1)
        return rd_fail_param(error, secret->field,
                             "Give exactly one of \"%s\", \"%s_fd\" and \"systemd_credential\".",
                             secret->field, secret->field);
    if (secret->bytes)
        return check_length(error, secret, secret->bytes->length);
    if (secret->fd)
        return 0;
    if (strchr(secret->credential, '/'))
        return rd_fail_param(error, "systemd_credential",
                             "\"systemd_credential\" is a name, and cannot have a slash.");
    return 0;
}

/* A pipe's writer may be slow, or may never close its end. */
static ssize_t read_some(int fd, uint8_t *to, size_t room, int64_t deadline)
{
    int64_t left_ms = MAX(deadline - g_get_monotonic_time(), 0) / 1000;

    if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left_ms) > 0)
        return read(fd, to, room);
    errno = ETIMEDOUT;
    return -1;
}

/* Reads a file from its start, or a pipe to its end. Returns the length or a negative errno. */
static ssize_t read_all(int fd, uint8_t *to, size_t room)
{
    int64_t deadline = g_get_monotonic_time() + PIPE_TIMEOUT_MS * G_TIME_SPAN_MILLISECOND;
    struct stat status;
    size_t length = 0;
    ssize_t part = 1;

    if (fstat(fd, &status) < 0)
        return rd_errno();
    if (!S_ISREG(status.st_mode) && !S_ISFIFO(status.st_mode))
        return -EINVAL;
    for (; part > 0 && length < room; length += part) {
        part = S_ISREG(status.st_mode) ? pread(fd, to + length, room - length, (off_t)length)
                                       : read_some(fd, to + length, room - length, deadline);
        if (part < 0)
            return rd_errno();
    }
    return (ssize_t)length;
}

static int fetch_from(struct rd_error *error, const struct rd_secret *secret, int fd, uint8_t *to)
{
    ssize_t length = read_all(fd, to, secret->length + 1);

    if (length >= 0)
        return check_length(error, secret, length);

    g_autofree char *field = field_of(secret);

    if (length == -EINVAL)
        return rd_fail_param(error, field, "\"%s\" must be a file or a pipe.", field);
    rd_fail(error, (int)-length, "\"%s\" cannot be read to its end: %s.", field,
            g_strerror((int)-length));
    return rd_error_field(error, field);
}

static int fetch_credential(struct rd_error *error, const struct rd_secret *secret, uint8_t *to)
{
    const char *folder = getenv("CREDENTIALS_DIRECTORY");
    g_autofree char *path = folder ? g_build_filename(folder, secret->credential, NULL) : NULL;
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK) : -1;

    if (fd < 0) {
        int number = path ? errno : ENOENT;

        rd_fail(error, number, "The systemd credential \"%s\" cannot be opened: %s.",
                secret->credential, g_strerror(number));
        rd_error_hint(error, "Give it to the daemon's unit with LoadCredential= or "
                             "LoadCredentialEncrypted=, and restart the daemon.");
        return rd_error_field(error, "systemd_credential");
    }

    int r = fetch_from(error, secret, fd, to);

    close(fd);
    return r;
}

/* Overwrites the stack that the caller's earlier calls used. ASan's red zones would leave gaps. */
__attribute__((noinline, no_sanitize("address"))) static void wipe_stack(void)
{
    uint8_t below[USED_STACK_BYTES];

    explicit_bzero(below, sizeof(below));
}

int rd_secret_use(struct rd_error *error, const struct rd_secret *secret,
                  int (*use)(void *data, const uint8_t *bytes), void *data)
{
    rd_assert_on_worker();
    /* Called through a volatile, so that `use` is not inlined into a frame that is not wiped. */
    int (*volatile apart)(void *, const uint8_t *) = use;
    uint8_t fetched[MAX_SECRET + 1];
    int r = 0;

    g_assert(secret->length <= MAX_SECRET);
    if (secret->fd)
        r = fetch_from(error, secret, *secret->fd, fetched);
    else if (secret->credential)
        r = fetch_credential(error, secret, fetched);
    if (r == 0)
        r = apart(data, secret->bytes ? secret->bytes->data : fetched);
    if (secret->bytes)
        explicit_bzero(secret->bytes->data, secret->bytes->length);
    explicit_bzero(fetched, sizeof(fetched));
    wipe_stack();
    return r;
}
