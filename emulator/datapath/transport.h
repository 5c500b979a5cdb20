/* SPDX-License-Identifier: MIT */
/* What the senders on the different kinds of QP share. */
#pragma once

#include "emulator/verbs/work.h"

/* datagram.c and ethernet.c: sends on UD and raw-packet QPs. */
int send_datagram(struct work *work);
int send_frame(struct work *work);

/* transport.c */
void count_traffic(struct device *from, struct device *to, uint64_t bytes, uint64_t packets);
/* Starts the completion that the responder gets. Returns its opcode. */
uint8_t describe_arrival(const struct work *work, struct mlx5_cqe64 *cqe);
bool work_is_solicited(const struct work *work);
