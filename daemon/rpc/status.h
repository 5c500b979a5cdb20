/* SPDX-License-Identifier: MIT */
/* The daemon's own status. */
#pragma once

/* One line, for systemctl status. The caller frees it. */
char *rd_status_line(void);
