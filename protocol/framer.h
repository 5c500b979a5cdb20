/* SPDX-License-Identifier: MIT */
/*
 * Finds where each JSON value in a byte stream ends, and refuses all that RFC 8259 forbids, much
 * of which json-c lets through. It also counts what the parsed tree would cost, before any of it is
 * built. The framer keeps no bytes.
 */
#pragma once

#include "protocol/error.h"

#define RD_FRAMER_MAX_DEPTH 128

struct rd_frame_limits {
    uint64_t bytes;
    uint32_t depth;
    uint64_t memory;
};

struct rd_frame {
    size_t length;
    uint64_t memory; /* that its tree will take */
};

enum rd_scan {
    RD_SCAN_MORE,  /* the last frame.length bytes scanned are the start of a frame */
    RD_SCAN_FRAME, /* they are a whole one */
    RD_SCAN_ERROR, /* the frame is refused; the framer skips the rest of it by itself */
};

/* All zeroes but `limits` is a fresh framer. */
struct rd_framer {
    struct rd_frame_limits limits;
    struct rd_frame frame;

    uint8_t state;
    uint8_t pending;     /* hex digits or UTF-8 continuation bytes still due */
    uint8_t low, high;   /* range of the next continuation byte */
    const char *literal; /* the rest of true, false or null */
    bool in_key;
    bool spans_lines;
    bool is_complete;
    size_t depth;
    bool is_object[RD_FRAMER_MAX_DEPTH];
};

/* Scans until a frame ends, an error is found or the data runs out; *used tells how far. */
enum rd_scan rd_framer_scan(struct rd_framer *framer, const char *data, size_t length, size_t *used,
                            struct rd_error *error);

/* At the end of the stream. RD_SCAN_MORE means that nothing was left over. */
enum rd_scan rd_framer_finish(struct rd_framer *framer, struct rd_error *error);

/* Gives up the frame under way, as if it had passed a limit. */
void rd_framer_abandon(struct rd_framer *framer);
