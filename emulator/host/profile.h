/* SPDX-License-Identifier: MIT */
/* How a whole host is described: which cards, switches and GPUs are in which of its slots. */
#pragma once

#include "emulator/core/device.h"

enum {
    MAX_VFS = 256,         /* in a host; one card can have them all */
    MAX_SUBFUNCTIONS = 32, /* likewise */
};

struct pcie_link {
    uint8_t generation; /* 1 is 2.5 GT/s, and 6 is 64 GT/s */
    uint8_t lanes;
};

struct chip {
    uint16_t vendor, device;
    struct pcie_link best_link;
};

struct card_model {
    const char *name; /* in its vital product data */
    struct chip chip;
    const char *board_id;
    struct firmware_version firmware;
    const char *profile;       /* of its devices: roce or ib */
    const char *speed, *lanes; /* of each port, as port_set_rate() takes them */
    unsigned functions;        /* each has one port */
    unsigned planes;           /* the ports of an SMI sub-device, if there is one */
    bool manages_nvswitches;
};

/* Each slot has a host bridge and a root port of its own, and eight bus numbers. */
struct pci_slot {
    unsigned numa_node;
    const struct card_model *card;        /* NULL ends the list */
    const struct chip *pcie_switch, *gpu; /* both or neither; the card shares the switch with it */
    bool is_bonded;                       /* its two ports form one bond, with LACP */
    unsigned vlan;                        /* on that bond, if the address is there */
    bool is_second_half; /* of a Socket Direct card, whose first half is in the slot before */
};

struct host_size {
    uint64_t cards;             /* how many of the slots are filled */
    uint64_t vfs, subfunctions; /* in all; the cards get them in turn */
};

struct host_profile {
    const char *name, *summary;
    const struct pci_slot *slots;
    struct host_size size; /* the default. What is 0 cannot be chosen, and 0 cards means all */
    bool is_switchdev;
    bool has_acs; /* as the kernel leaves the bridges. Hosts with GPUs turn it off at boot */
};

/* It ends with a row of zeroes. */
extern const struct host_profile host_profiles[];
