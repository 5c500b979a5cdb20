/* SPDX-License-Identifier: MIT */
/* The hosts that --profile can name. */

#include "emulator/host/profile.h"

enum {
    BROADCOM = 0x1000,
    NVIDIA = 0x10de,
    MELLANOX = 0x15b3,
    CONNECTX_7 = 0x1021,
    CONNECTX_8 = 0x1023,
};

static const struct chip gen5_switch = {BROADCOM, 0xc030, {5, 16}};
static const struct chip gen6_switch = {MELLANOX, 0x197c, {6, 16}};
static const struct chip hopper = {NVIDIA, 0x2330, {5, 16}};
static const struct chip blackwell = {NVIDIA, 0x2901, {6, 16}};

static const struct card_model roce_400g = {
    .name = "ConnectX-7, one port of 400GbE",
    .chip = {MELLANOX, CONNECTX_7, {5, 16}},
    .board_id = "MT_0000000838",
    .firmware = {28, 43, 2026},
    .profile = "roce",
    .speed = "NDR",
    .lanes = "4",
    .functions = 1,
};

static const struct card_model roce_2x200g = {
    .name = "ConnectX-7, two ports of 200GbE",
    .chip = {MELLANOX, CONNECTX_7, {5, 16}},
    .board_id = "MT_0000000834",
    .firmware = {28, 39, 3004},
    .profile = "roce",
    .speed = "HDR",
    .lanes = "4",
    .functions = 2,
};

static const struct card_model socket_direct_400g = {
    .name = "ConnectX-7 Socket Direct, one port of 400GbE",
    .chip = {MELLANOX, CONNECTX_7, {4, 16}},
    .board_id = "RDMAD_EMU_SD",
    .firmware = {28, 43, 2026},
    .profile = "roce",
    .speed = "NDR",
    .lanes = "4",
    .functions = 1,
};

static const struct card_model ndr = {
    .name = "ConnectX-7, one port of NDR InfiniBand",
    .chip = {MELLANOX, CONNECTX_7, {5, 16}},
    .board_id = "MT_0000000838",
    .firmware = {28, 43, 2026},
    .profile = "ib",
    .speed = "NDR",
    .lanes = "4",
    .functions = 1,
};

static const struct card_model xdr = {
    .name = "ConnectX-8, one port of XDR InfiniBand",
    .chip = {MELLANOX, CONNECTX_8, {6, 16}},
    .board_id = "RDMAD_EMU_XDR",
    .firmware = {40, 44, 1036},
    .profile = "ib",
    .speed = "XDR",
    .lanes = "4",
    .functions = 1,
    .planes = 4,
};

static const struct card_model nvswitch_bridge = {
    .name = "ConnectX-7, the bridge to the NVSwitches",
    .chip = {MELLANOX, CONNECTX_7, {3, 2}},
    .board_id = "MT_0000001121",
    .firmware = {28, 42, 1280},
    .profile = "ib",
    .speed = "EDR",
    .lanes = "4",
    .functions = 4,
    .manages_nvswitches = true,
};

/* clang-format off */
static const struct pci_slot rails[] = {
    {0, &roce_400g, .pcie_switch = &gen5_switch, .gpu = &hopper},
    {0, .card = &roce_2x200g},
    {0, &roce_400g, .pcie_switch = &gen5_switch, .gpu = &hopper},
    {0, &roce_400g, .pcie_switch = &gen5_switch, .gpu = &hopper},
    {0, &roce_400g, .pcie_switch = &gen5_switch, .gpu = &hopper},
    {1, &roce_400g, .pcie_switch = &gen5_switch, .gpu = &hopper},
    {1, .card = &roce_2x200g},
    {1, &roce_400g, .pcie_switch = &gen5_switch, .gpu = &hopper},
    {1, &roce_400g, .pcie_switch = &gen5_switch, .gpu = &hopper},
    {1, &roce_400g, .pcie_switch = &gen5_switch, .gpu = &hopper},
    {0},
};

static const struct pci_slot b200[] = {
    {0, .card = &nvswitch_bridge},
    {0, &xdr, .pcie_switch = &gen6_switch, .gpu = &blackwell},
    {0, &xdr, .pcie_switch = &gen6_switch, .gpu = &blackwell},
    {0, &xdr, .pcie_switch = &gen6_switch, .gpu = &blackwell},
    {0, &xdr, .pcie_switch = &gen6_switch, .gpu = &blackwell},
    {1, &xdr, .pcie_switch = &gen6_switch, .gpu = &blackwell},
    {1, &xdr, .pcie_switch = &gen6_switch, .gpu = &blackwell},
    {1, &xdr, .pcie_switch = &gen6_switch, .gpu = &blackwell},
    {1, &xdr, .pcie_switch = &gen6_switch, .gpu = &blackwell},
    {1, .card = &roce_2x200g},
    {0},
};

static const struct pci_slot bonded[] = {
    {0, &roce_2x200g, .pcie_switch = &gen5_switch, .gpu = &hopper, .is_bonded = true},
    {0, &roce_2x200g, .pcie_switch = &gen5_switch, .gpu = &hopper, .is_bonded = true},
    {1, &roce_2x200g, .pcie_switch = &gen5_switch, .gpu = &hopper, .is_bonded = true},
    {1, &roce_2x200g, .pcie_switch = &gen5_switch, .gpu = &hopper, .is_bonded = true, .vlan = 100},
    {0},
};

static const struct pci_slot socket_direct[] = {
    {0, .card = &socket_direct_400g},
    {1, .card = &socket_direct_400g, .is_second_half = true},
    {0},
};

#define TWO(model) {0, .card = (model)}, {1, .card = (model)}
#define TWELVE(model) TWO(model), TWO(model), TWO(model), TWO(model), TWO(model), TWO(model)
static const struct pci_slot twelve_roce[] = {TWELVE(&roce_400g), {0}};
static const struct pci_slot twelve_ib[] = {TWELVE(&ndr), {0}};

const struct host_profile host_profiles[] = {
    {"rails", "eight RoCE rails, each beside a GPU, and four storage ports", .slots = rails},
    {"b200", "eight InfiniBand rails, and the NVSwitches' management", .slots = b200},
    {"bonded", "four RoCE cards, each with a bond of its two ports", .slots = bonded},
    {"socket-direct", "one RoCE port that is in two slots", .slots = socket_direct},
    {"sriov", "RoCE cards with virtual functions", twelve_roce,
     .size = {.cards = 2, .vfs = 8}, .has_acs = true},
    {"sriov-ib", "InfiniBand cards with virtual functions", twelve_ib,
     .size = {.cards = 2, .vfs = 8}, .has_acs = true},
    {"switchdev", "representors, virtual functions and subfunctions", twelve_roce,
     .size = {.cards = 1, .vfs = 4, .subfunctions = 2}, .is_switchdev = true, .has_acs = true},
    {0},
};
/* clang-format on */
