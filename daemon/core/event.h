/* SPDX-License-Identifier: MIT */
/*
 * The event log. Device events and object events have separate limits. When there are too many
 * object events, the user who has caused the most loses the oldest, so a noisy user pushes out
 * nobody else's.
 */
#pragma once

#include "daemon/core/affected_process.h"
#include "daemon/core/object.h"

#include <syslog.h>

struct rd_device;

struct rd_event_type {
    const char *name;
    const char *doc;
    int priority;         /* in the journal */
    rd_record_fn details; /* its own fields, or NULL */
};

#define RD_EVENT_HEADER(X) \
    X(COUNT, seq, "Its number; later events have higher ones", .column = true) \
    X(TIME, time, "When the daemon learnt of it", .column = true) \
    X(STRING, type, "Its type", .column = true) \
    X(DEVICE, device, "The device it concerns", .optional = true, .column = true) \
    X(U32, port, "The port it concerns", .optional = true, .column = true) \
    X(STRING, object, "Id of the object it concerns", .optional = true, .column = true) \
    X(STRING, message, "What happened, in a sentence", .column = true) \
    X(LIST(STRING), objects, "Ids of the objects it hit, as far as you may see them", \
      .optional = true) \
    X(INLINE(rd_affected_processes), processes, "")
RD_RESULT(rd_event_header, RD_EVENT_HEADER);

struct rd_event {
    const struct rd_event_type *type;
    const struct rd_device *device; /* NULL: that of the object, if any */
    uint32_t port;                  /* 0: none */
    const struct rd_object *object; /* then only its owner and admins see the event */
    const struct rd_user *owner;    /* the same for an event with no object; NULL: everybody */
    const struct rd_user *cause;    /* whose share of the log it takes; NULL: the object's owner */
    const GPtrArray *affected;      /* rd_object: those affected; may be NULL */
    const void *details;
    bool is_routine; /* goes to the journal as information, whatever its type's priority */
    const struct rd_affected_processes *processes; /* or NULL; `message` may name them */
};

/* Logs it, writes it to the journal and tells the subscribers. */
void rd_event_emit(const struct rd_event *event, const char *format, ...) G_GNUC_PRINTF(2, 3);

/*
 * For an on_event hook. Keeps the event, and all after it, from clients and from the journal until
 * rd_event_release(), which must come soon. The other hooks are not held up.
 */
struct rd_event_hold *rd_event_hold(const struct rd_event *event);

/* Adds a copy of `processes` to the event, and frees the hold. */
void rd_event_release(struct rd_event_hold *hold, const struct rd_affected_processes *processes);

/* The topic that a release announces; see wait.h. */
#define RD_EVENTS_RELEASED "events released"

/* Whether an event is held, and none has been released since the last time that none was. */
bool rd_event_hold_is_new(void);

/* The number of the oldest event that is held, or UINT64_MAX. */
uint64_t rd_event_first_held(void);

struct rd_affected_object {
    char id[sizeof(((struct rd_object *)0)->id)];
    const struct rd_user *owner;
};

/* An atomic GRcBox. A worker may read one to which it has a reference: only `processes` changes. */
struct rd_logged_event {
    uint64_t seq;
    const struct rd_event_type *type;
    const char *device_name;
    uint64_t device_guid;
    const struct rd_user *owner; /* NULL: for everybody */
    const struct rd_user *cause; /* NULL: an event of a device */
    GArray *affected;            /* rd_affected_object */
    char *text;                  /* its JSON, without the affected objects and the closing brace */
    struct rd_affected_processes *_Atomic processes; /* NULL, until it is set once */
};

void rd_logged_event_unref(struct rd_logged_event *event);

/* Takes over an event of an earlier run, and tells nobody. They must come in order, and first. */
void rd_event_restore(struct rd_logged_event *event);

/* The whole log, oldest first. Valid until the next event. */
GSequenceIter *rd_event_log_begin(void);

uint64_t rd_event_newest(void);

/* The first after `seq` that is still in the log and that the session may see, or NULL. */
const struct rd_logged_event *rd_event_after(const struct rd_session *session, uint64_t seq);

/* How many after `seq` have left the log, of any type, and the number of the first of them. */
uint64_t rd_events_dropped_after(uint64_t seq, uint64_t *first);

bool rd_event_is_visible(const struct rd_logged_event *event, const struct rd_session *session);

/* Appends the event as this session may see it. */
void rd_event_write(const struct rd_logged_event *event, const struct rd_session *session,
                    GString *out);

extern const struct rd_event_type rd_gap_event;

/* Appends the event that stands for `missed` others, the first of which had the number `seq`. */
void rd_gap_write(uint64_t seq, uint64_t missed, GString *out);
