/* SPDX-License-Identifier: MIT */
/*
 * What rdmad and rdmad-keeper say to each other, on a SOCK_SEQPACKET socket.
 *
 * A message is one letter, a text, and maybe descriptors. A keeper outlives upgrades of the daemon,
 * so this must only ever grow.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum keeper_letter {
    /* From the keeper to a daemon that connects: KEEP for all that it holds, and then this. */
    KEEPER_READY = 'R', /* the text is how many descriptors it can hold */
    /* From the daemon. The text is a label. The keeper answers each with one of the next two. */
    KEEPER_KEEP = 'K', /* in place of any that have this label */
    KEEPER_DROP = 'D',
    KEEPER_YES = 'Y',
    KEEPER_NO = 'N',
};

#define KEEPER_MAX_FDS 8
#define KEEPER_MAX_TEXT 300

struct keeper_message {
    char letter;
    char text[KEEPER_MAX_TEXT + 1];
    size_t count;
    int fds[KEEPER_MAX_FDS];
};

static inline void keeper_close_fds(struct keeper_message *message)
{
    while (message->count > 0)
        close(message->fds[--message->count]);
}

static inline struct keeper_message keeper_message_of(char letter, const char *text)
{
    struct keeper_message message = {.letter = letter};

    snprintf(message.text, sizeof(message.text), "%s", text);
    return message;
}

/* False if the path is empty or too long. */
static inline bool keeper_address(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    return *path && snprintf(address->sun_path, sizeof(address->sun_path), "%s", path) <
                        (int)sizeof(address->sun_path);
}

/* Whoever holds the descriptors can write every region, so only root and our uid are trusted. */
static inline bool keeper_trusts(int socket)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);

    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == 0 || peer.uid == geteuid());
}

/* Returns 0 or a negative errno. The descriptors remain the caller's. */
static inline int keeper_send(int socket, const struct keeper_message *message)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(message->fds))] = {0};
    size_t bytes = message->count * sizeof(int);
    struct iovec parts[] = {{(char *)&message->letter, 1},
                            {(char *)message->text, strlen(message->text)}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = 2};

    if (bytes) {
        header.msg_control = control;
        header.msg_controllen = CMSG_SPACE(bytes);
        *(struct cmsghdr *)control = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(CMSG_DATA((struct cmsghdr *)control), message->fds, bytes);
    }
    return sendmsg(socket, &header, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/* Returns 0, -ECONNRESET at the end, -EMFILE if not all descriptors fit, or another errno. */
static inline int keeper_receive(int socket, struct keeper_message *message)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(message->fds))];
    struct iovec parts[] = {{&message->letter, 1}, {message->text, KEEPER_MAX_TEXT}};
    struct msghdr header = {.msg_iov = parts,
                            .msg_iovlen = 2,
                            .msg_control = control,
                            .msg_controllen = sizeof(control)};

    *message = (struct keeper_message){0};

    ssize_t length = recvmsg(socket, &header, MSG_CMSG_CLOEXEC);
    const struct cmsghdr *rights = length < 0 ? NULL : CMSG_FIRSTHDR(&header);

    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        message->count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(message->fds, CMSG_DATA(rights), message->count * sizeof(int));
    }
    if (length > 0 && !(header.msg_flags & MSG_CTRUNC))
        return 0;

    int r = length < 0 ? -errno : length == 0 ? -ECONNRESET : -EMFILE;

    keeper_close_fds(message);
    return r;
}
