/* SPDX-License-Identifier: MIT */
/* The actions of `inject` that change what surrounds a device of a host profile. */

#include "emulator/cli/cli.h"
#include "emulator/host/host.h"

/* The function that is on the PCI bus. */
static struct host_function *on_bus(const struct device *device)
{
    return device->place->kind == SUBFUNCTION ? device->place->card : device->place;
}

bool inject_unbind(struct device *device, char **words G_GNUC_UNUSED, GError **error)
{
    if (device->is_smi)
        return refuse(error, "%s has no function of its own; name its card", device->name);
    host_unplug(device, UNBOUND);
    return true;
}

bool inject_pcie(struct device *device, char **words, GError **error)
{
    struct host_function *port = device->place->bridge;
    struct pcie_link best = device->place->chip.best_link;
    unsigned generation = pcie_generation(words[0]);
    uint64_t lanes = 0;

    if (words[2] && !g_str_equal(words[2], "above-switch"))
        return wrong_usage(error, "the last word can only be above-switch, not '%s'", words[2]);
    if (words[2] && !port->bridge)
        return refuse(error, "%s is not behind a PCIe switch", device->name);
    if (words[2]) {
        best = port->bridge->chip.best_link;
        port = port->bridge->bridge;
    }
    if (!generation || generation > MIN(best.generation, port->chip.best_link.generation))
        return refuse(error, "the link below %s cannot run at '%s' GT/s", port->address, words[0]);
    parse_number("lanes", words[1], MIN(best.lanes, port->chip.best_link.lanes), &lanes, NULL);
    if (__builtin_popcountll(lanes) != 1)
        return refuse(error, "the link below %s cannot have '%s' lanes", port->address, words[1]);
    pcie_train(port, (struct pcie_link){generation, lanes});
    return true;
}

bool inject_acs(struct device *device, char **words, GError **error)
{
    if (!g_str_equal(words[0], "on") && !g_str_equal(words[0], "off"))
        return wrong_usage(error, "ACS is on or off, not '%s'", words[0]);
    for (struct host_function *port = device->place->bridge; port; port = port->bridge) {
        port->redirects = faces_down(port) && g_str_equal(words[0], "on");
        config_space_put(port);
    }
    return true;
}

bool inject_iommu(struct device *device, char **words, GError **error)
{
    if (!g_strv_contains((const char *const[]){"identity", "DMA", "DMA-FQ", NULL}, words[0]))
        return wrong_usage(error, "the type is identity, DMA or DMA-FQ, not '%s'", words[0]);
    iommu_set_type(on_bus(device), words[0]);
    return true;
}

static bool set_member(const struct device *device, const char *name, bool up, GError **error)
{
    const struct bond *bond = device->place->bond;

    if (!bond)
        return refuse(error, "%s has no bond", device->name);
    for (size_t i = 0; i < BOND_MEMBERS; i++) {
        if (g_str_equal(name, bond->members[i]->netdev->name)) {
            bond_set_member(bond, bond->members[i]->netdev, up);
            return true;
        }
    }
    return refuse(error, "the members of %s are %s and %s, not '%s'", bond->netdev->name,
                  bond->members[0]->netdev->name, bond->members[1]->netdev->name, name);
}

bool inject_member_down(struct device *device, char **words, GError **error)
{
    return set_member(device, words[0], false, error);
}

bool inject_member_up(struct device *device, char **words, GError **error)
{
    return set_member(device, words[0], true, error);
}

bool inject_interface_down(struct device *device, char **words G_GNUC_UNUSED, GError **error)
{
    if (!device->attr[ATTR_ETHERNET] || device->place->bond)
        return refuse(error, "the port of %s does not follow its own interface", device->name);
    device->place->netdev->is_enabled = false;
    device_set_port(device, false);
    netdev_show(device->place->netdev);
    return true;
}

static bool needs_child(const struct device *device, GError **error)
{
    return device->place->card ||
           refuse(error, "%s is no virtual function or subfunction", device->name);
}

bool inject_to_pod(struct device *device, char **words, GError **error)
{
    if (!g_str_equal(words[0], "shared") && !g_str_equal(words[0], "exclusive"))
        return wrong_usage(error, "the mode is shared or exclusive, not '%s'", words[0]);
    if (!needs_child(device, error))
        return false;
    if (device->place->netdev->is_in_pod)
        return refuse(error, "%s is in a pod already", device->name);
    function_enter_pod(device->place, g_str_equal(words[0], "exclusive"));
    return true;
}

bool inject_from_pod(struct device *device, char **words G_GNUC_UNUSED, GError **error)
{
    if (!device->place->netdev->is_in_pod)
        return refuse(error, "%s is in no pod", device->name);
    return function_leave_pod(device->place, error);
}

/* The driver reads the GUID when it binds, so it is bound anew. */
bool inject_guid(struct device *device, char **words, GError **error)
{
    uint64_t guid;

    if (!needs_child(device, error) || !parse_number("a GUID", words[0], UINT64_MAX, &guid, error))
        return false;
    if (device->attr[ATTR_ETHERNET])
        return refuse(error, "%s is no InfiniBand device", device->name);
    host_unplug(device, UNBOUND);
    device->attr[ATTR_NODE_GUID] = guid;
    device->attr[ATTR_PORT_UP] = guid && device->place->card->cable.is_up;
    device->gids[0].gid.global.interface_id = htobe64(guid);
    return host_plug(device, error);
}
