/* SPDX-License-Identifier: MIT */
/* Compares each card with those that are like it, which needs no settings and no history. */
#pragma once

#include "common/host/verdict.h"

/*
 * Whether the two are the same port of the same model of card. Many hosts cable only the first
 * port of each card, so a first port says nothing about a second.
 */
bool rd_same_place(const struct rd_judged_port *one, const struct rd_judged_port *other);

/* Adds the RD_VERDICT_PEER_ verdicts, once the expectations have been judged. */
void rd_compare_peers(const struct rd_host *host, struct rd_judgement *judgement);
