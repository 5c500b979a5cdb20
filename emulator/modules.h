/* SPDX-License-Identifier: MIT */
/* How a source file adds to the device: it defines a module, which modules.c lists. */
#pragma once

#include "emulator/core/call.h"
#include "emulator/datapath/work.h"
#include "emulator/firmware/firmware.h"

/* Each table is optional, and ends with a row of zeroes. */
struct module {
    const struct method *methods;
    const struct firmware_command *commands;
    const struct firmware_command *driver_commands; /* on a VFIO device only; these go first */
    const struct capability *capabilities;
    const struct opcode *opcodes;
};

/* One line for each NAME_module. */
#define MODULES(X) \
    X(address) \
    X(caps) \
    X(change) \
    X(cq) \
    X(cq_commands) \
    X(crypto) \
    X(devx) \
    X(devx_channel) \
    X(direct_memory) \
    X(dm) \
    X(domains) \
    X(eq) \
    X(ethernet) \
    X(flow) \
    X(flow_counter) \
    X(indirect_mkey) \
    X(memcpy) \
    X(meter) \
    X(mr) \
    X(multicast) \
    X(mw) \
    X(pacing) \
    X(pd) \
    X(port) \
    X(qp) \
    X(qp_commands) \
    X(qp_context) \
    X(qp_modify) \
    X(qp_objects) \
    X(query) \
    X(receive_commands) \
    X(root) \
    X(sched) \
    X(software) \
    X(srq) \
    X(startup) \
    X(table) \
    X(tir) \
    X(transport) \
    X(ucontext) \
    X(umem) \
    X(umr) \
    X(var) \
    X(wq) \
    X(xrcd)

#define DECLARE_MODULE(name) extern const struct module name##_module;
MODULES(DECLARE_MODULE)
#undef DECLARE_MODULE

/* These return NULL for what no module has. @general_type is 0 for all but general objects. */
const struct method *module_method(uint16_t object, uint64_t id);
const struct firmware_command *module_command(uint16_t opcode, uint16_t general_type);
const struct firmware_command *module_driver_command(uint16_t opcode);
const struct opcode *module_opcode(uint8_t code);

/* Sets the fields of one capability page. Returns whether any module knows the page. */
bool module_fill_capabilities(const struct device *device, unsigned page, void *data);

/* The names of all commands, sorted. The caller frees the array. */
GPtrArray *module_command_names(void);
