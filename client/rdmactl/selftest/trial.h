/* SPDX-License-Identifier: MIT */
/*
 * A trial is one run of one check on one device. The first thing that goes wrong decides the
 * outcome, and from then on these functions do nothing and return empty values, so a check needs no
 * error handling. Whatever they return belongs to the trial.
 */
#pragma once

#include "client/rdmactl/session/session.h"

enum outcome {
    OUTCOME_PASSED,
    OUTCOME_FAILED,
    OUTCOME_SKIPPED, /* the device may have the feature, but it could not be tried */
    OUTCOME_UNSUPPORTED,
};

struct target {
    struct session *session;
    json_object *device; /* from device.get */
    json_object *port;   /* one of its ports */
    int port_num;
    bool is_admin;
    int wait_seconds; /* for a completion or an event */
    bool is_daemon_lost;
};

struct trial {
    struct target *target;
    bool is_probe; /* whether EOPNOTSUPP means that the feature is absent, and not broken */
    enum outcome outcome;
    const char *detail;  /* why it did not pass; NULL while it does */
    uint64_t bytes;      /* how many the device has moved correctly */
    const char *context; /* what everything is made in */
    json_object *events; /* received so far */
    GPtrArray *replies, *blocks;
};

struct bytes {
    uint8_t *data;
    size_t length;
};

void trial_init(struct trial *trial, struct target *target, bool is_probe);
void trial_clear(struct trial *trial);

/* Makes the context. */
void trial_open(struct trial *trial);

/* Destroys an object and what depends on it, whatever the outcome so far. */
void trial_destroy(struct trial *trial, const char *id);

static inline bool trial_is_ok(const struct trial *trial)
{
    return trial->outcome == OUTCOME_PASSED;
}

/* Each ends the trial unless the condition holds: as failed, skipped or unsupported. */
void expect(struct trial *trial, bool condition, const char *format, ...) G_GNUC_PRINTF(3, 4);
void skip_unless(struct trial *trial, bool condition, const char *reason);
void unsupported_unless(struct trial *trial, bool condition);

/* Calls a method. The format gives the members of its parameters, in JSON with ' in place of ". */
json_object *trial_call(struct trial *trial, const char *method, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* Calls KIND.create, and gives the id. */
const char *trial_create(struct trial *trial, const char *kind, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* As a value for those formats, with its quotes. */
const char *device_name(struct trial *trial);

/* For a loop that polls: pauses, and fails the trial once `what` has been awaited too long. */
bool keep_waiting(struct trial *trial, int64_t since, const char *what);

/* Waits for an event about that object. The caller has subscribed to its type. */
json_object *await_event(struct trial *trial, const char *type, const char *object);

const char *text(struct trial *trial, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* "" and 0 for an absent member. A number may be a string, as the wide ones are. */
const char *text_of(json_object *object, const char *key);
uint64_t number_of(json_object *object, const char *key);

struct bytes zeroes(struct trial *trial, size_t length);
struct bytes random_bytes(struct trial *trial, size_t length);
const char *base64(struct trial *trial, struct bytes bytes);

/* Always `length` bytes: the trial fails if the member has any other number. */
struct bytes bytes_of(struct trial *trial, json_object *object, const char *key, size_t length);

/* KIND.VERB, for the kind that the id starts with. */
const char *method_of(struct trial *trial, const char *id, const char *verb);

/* These take an MR, device memory or a UMEM. */
struct bytes read_memory(struct trial *trial, const char *id, size_t offset, size_t length);
void write_memory(struct trial *trial, const char *id, size_t offset, struct bytes bytes);

/* Fails the trial unless the bytes are equal, and else adds them to trial->bytes. */
void expect_bytes(struct trial *trial, struct bytes found, struct bytes expected);
void expect_stored(struct trial *trial, const char *id, size_t offset, struct bytes expected);

/* A descriptor of the latest reply; the caller closes it. Negative once the trial has ended. */
int take_descriptor(struct trial *trial, size_t index);
