/* SPDX-License-Identifier: MIT */
/* Keys and credentials: the three ways by which one arrives, and wiping it afterwards. */
#pragma once

#include "protocol/error.h"

/* The rows for a secret called NAME: itself, NAME_fd and systemd_credential. */
#define RD_SECRET_ROWS(X, name, text) \
    X(BYTES, name, text, .secret = true) \
    X(FD, name##_fd, "A file or pipe that holds those bytes, in their place") \
    X(STRING, systemd_credential, \
      "The name of one of the daemon's systemd credentials that holds them; for admins", .min = 1, \
      .max = 255)

struct rd_secret {
    const char *field;
    const struct rd_bytes *bytes; /* NULL unless given, as are the next two */
    const int *fd;
    const char *credential;
    size_t length; /* the exact length required */
};

#define RD_SECRET(params, name, wanted) \
    ((struct rd_secret){#name, (params)->has_##name ? &(params)->name : NULL, \
                        (params)->has_##name##_fd ? &(params)->name##_fd : NULL, \
                        (params)->systemd_credential, wanted})

/* The caller must also make sure that only an admin names a credential. */
int rd_secret_check(struct rd_error *error, const struct rd_secret *secret);

/*
 * On a worker: fetches the secret and passes it to `use`. Then, whatever happened, it is wiped from
 * the parameters and from the stack, where `use` and the libraries below it may leave copies.
 */
int rd_secret_use(struct rd_error *error, const struct rd_secret *secret,
                  int (*use)(void *data, const uint8_t *bytes), void *data);
