/* SPDX-License-Identifier: MIT */
/* `inject fail` and `inject stall`: reads which command is affected, and how. */

#include "common/prm/command.h"
#include "emulator/cli/cli.h"
#include "emulator/firmware/firmware.h"

enum {
    MAX_ERRNO = 4095,
};

static bool parse_command(const char *name, struct fault *fault, GError **error)
{
    g_autoptr(GPtrArray) names = module_command_names();
    unsigned index;

    if (g_str_equal(name, "any"))
        return true;
    if (!g_ptr_array_find_with_equal_func(names, name, g_str_equal, &index))
        return refuse(error, "there is no command '%s'; 'rdmad-emu commands' lists them", name);
    fault->command = names->pdata[index];
    return true;
}

static bool parse_errno(const char *text, struct fault *fault, GError **error)
{
    uint64_t number = 0;

    parse_number("errno", text, MAX_ERRNO, &number, NULL);
    for (int known = 1; !number && known <= MAX_ERRNO; known++)
        if (strerrorname_np(known) && !g_ascii_strcasecmp(text, strerrorname_np(known)))
            number = known;
    fault->error = -(int)number;
    return number || refuse(error, "'%s' is not an errno", text);
}

static bool parse_option(const char *name, const char *value, struct fault *fault, GError **error)
{
    uint64_t number = 0;
    bool parsed;

    if (!value)
        return wrong_usage(error, "%s needs a value", name);
    if (g_str_equal(name, "--nth"))
        return parse_number(name, value, UINT32_MAX, &fault->nth, error);
    if (g_str_equal(name, "--count"))
        return parse_number(name, value, UINT32_MAX, &fault->count, error);
    if (fault->stall && g_str_equal(name, "--ms"))
        return parse_number(name, value, UINT32_MAX, &fault->milliseconds, error);
    if (!fault->stall && g_str_equal(name, "--errno"))
        return parse_errno(value, fault, error);

    if (!fault->stall && g_str_equal(name, "--status")) {
        parsed = parse_number(name, value, UINT8_MAX, &number, error);
        fault->status = number;
        return parsed && (number || wrong_usage(error, "status 0 is no failure"));
    }
    if (!fault->stall && g_str_equal(name, "--syndrome")) {
        parsed = parse_number(name, value, UINT32_MAX, &number, error);
        fault->syndrome = number;
        return parsed;
    }
    return wrong_usage(error, "there is no option %s here", name);
}

static bool parse_fault(char **words, struct fault *fault, GError **error)
{
    if (words[0] && words[0][0] != '-' && !parse_command(*words++, fault, error))
        return false;
    while (*words) {
        g_auto(GStrv) pair = g_strsplit(*words++, "=", 2);
        const char *value = pair[0] ? pair[1] : NULL;

        if (!value && *words)
            value = *words++;
        if (!parse_option(pair[0] ? pair[0] : "", value, fault, error))
            return false;
    }
    return fault->nth || wrong_usage(error, "--nth counts from 1");
}

bool inject_failure(struct device *device, char **words, GError **error)
{
    struct fault fault = {.nth = 1, .count = 1};

    if (!parse_fault(words, &fault, error))
        return false;
    if (fault.error && fault.status)
        return wrong_usage(error, "give --errno or --status, not both");
    if (fault.syndrome && !fault.status)
        return wrong_usage(error, "--syndrome needs --status");
    /* Not EIO, which libibverbs can be told to take for a successful destroy. */
    if (!fault.error)
        fault.error = fault.status ? prm_status_errno(fault.status) : -ENOMEM;
    fault_add(device, &fault);
    return true;
}

bool inject_stall(struct device *device, char **words, GError **error)
{
    struct fault fault = {.stall = true, .nth = 1, .count = 1};

    if (!parse_fault(words, &fault, error))
        return false;
    fault_add(device, &fault);
    return true;
}
