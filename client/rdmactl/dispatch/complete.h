/* SPDX-License-Identifier: MIT */
/* What the shells' completion scripts call. */
#pragma once

#include "client/rdmactl/session/session.h"

/*
 * words are those after "rdmactl", up to the cursor; the last may be empty. Prints what the last
 * can become, one on each line, with a tab and a description if there is one. A line that starts
 * with a tab asks the shell to complete a file's name, after the text that follows the tab.
 */
int complete(struct session *session, char **words);
