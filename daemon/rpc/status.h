/* SPDX-License-Identifier: MIT */
/* The daemon's account of itself. */
#pragma once

/* One line, for systemctl status. The caller frees it. */
char *rd_status_line(void);
