/* SPDX-License-Identifier: MIT */
/* Finds and lists the commands in the tables of all modules. */

#include "emulator/firmware/firmware.h"

const struct firmware_command *module_command(uint16_t opcode, uint16_t general_type)
{
    MODULE_FOREACH_ROW (command, commands, name)
        if (command->opcode == opcode && command->general_type == general_type)
            return command;
    return NULL;
}

const struct firmware_command *module_driver_command(uint16_t opcode)
{
    MODULE_FOREACH_ROW (command, driver_commands, name)
        if (command->opcode == opcode)
            return command;
    return NULL;
}

static void add_name(GPtrArray *names, const char *name)
{
    if (name && !g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL))
        g_ptr_array_add(names, (void *)name);
}

static void add_command(GPtrArray *names, const struct firmware_command *command)
{
    add_name(names, command->name);
    if (command->type)
        add_name(names, command->type->destroy_command);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

GPtrArray *module_command_names(void)
{
    GPtrArray *names = g_ptr_array_new();

    MODULE_FOREACH_ROW (method, methods, name)
        add_name(names, method->name);
    MODULE_FOREACH_ROW (command, commands, name)
        add_command(names, command);
    MODULE_FOREACH_ROW (command, driver_commands, name)
        add_command(names, command);
    add_name(names, FAULT_LIST_QPS);
    g_ptr_array_sort(names, compare_names);
    return names;
}
