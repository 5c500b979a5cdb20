/* SPDX-License-Identifier: MIT */
/*
 * What the two sides of a pull tell each other. The source answers pull_request, pull_connect and
 * pull_finish with the record below each. pull_open has no answer, so that the source can register
 * its region while the puller creates the copy.
 */
#pragma once

#include "client/rdmactl/fabric/qp.h"
#include "client/rdmactl/pull/checksum.h"

#define PULL_ROLE "pull"

#define PULL_REQUEST(X) \
    X(STRING, region, "Its id or name on the source", .required = true) \
    X(STRING, socket, "That of the source's daemon, if it is not the default") \
    X(STRUCT(rail_choice), choice, "Which of the source's rails to offer")
RD_PARAMS(pull_request, PULL_REQUEST);

#define PULL_OFFER(X) \
    X(SIZE, size, "How many bytes there are to read", .required = true, .min = 1) \
    X(BOOL, published, "Whether they are final", .required = true) \
    X(STRING, addressing, "The region's", .required = true, .max = 64) \
    X(TEXT_MAP, labels, "Likewise") \
    X(STRUCT(rails), rails, "The source's", .required = true)
RD_PARAMS(pull_offer, PULL_OFFER);

#define WANTED_LANE(X) \
    X(U32, source_rail, "Its place among the offer's rails", .required = true) \
    X(STRUCT(rail), rail, "The puller's", .required = true)
RD_PARAMS(wanted_lane, WANTED_LANE);

#define PULL_OPEN(X) \
    X(LIST(STRUCT(wanted_lane)), lanes, "The rails to get ready", .required = true, \
      .max = MAX_RAILS)
RD_PARAMS(pull_open, PULL_OPEN);

#define OPENED_LANE(X) \
    X(STRUCT(endpoint), endpoint, "The puller's QP; absent if the rail cannot be used")
RD_PARAMS(opened_lane, OPENED_LANE);

#define PULL_CONNECT(X) \
    X(LIST(STRUCT(opened_lane)), lanes, "One for each that was wanted", .required = true, \
      .max = MAX_RAILS)
RD_PARAMS(pull_connect, PULL_CONNECT);

#define READY_LANE(X) \
    X(STRUCT(endpoint), endpoint, "The source's QP; absent if the rail cannot be used") \
    X(STRING, problem, "Why it cannot", .max = 1024) \
    X(HEX, address, "Of the first byte, in a read") \
    X(U32, rkey, "A key that can only read")
RD_PARAMS(ready_lane, READY_LANE);

#define PULL_READY(X) \
    X(LIST(STRUCT(ready_lane)), lanes, "One for each that was wanted", .required = true, \
      .max = MAX_RAILS)
RD_PARAMS(pull_ready, PULL_READY);

#define PULL_FINISH(X) X(BOOL, verify, "Whether a checksum is wanted", .required = true)
RD_PARAMS(pull_finish, PULL_FINISH);

#define PULL_FINISHED(X) \
    X(BYTES, checksum, "If it was wanted", .min = CHECKSUM_BYTES, .max = CHECKSUM_BYTES)
RD_PARAMS(pull_finished, PULL_FINISHED);
