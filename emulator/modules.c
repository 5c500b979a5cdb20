/* SPDX-License-Identifier: MIT */
/* Looks things up in the tables of all modules. */

#include "emulator/modules.h"

#define MODULE_ADDRESS(name) &name##_module,
static const struct module *const modules[] = {MODULES(MODULE_ADDRESS)};

/* Walks one table of every module. A row without @key ends a table. */
#define EACH_ROW(row, table, key) \
    for (size_t m = 0; m < G_N_ELEMENTS(modules); m++) \
        for (__typeof__(*modules[0]->table) *row = modules[m]->table; row && row->key; row++)

const struct method *module_method(uint16_t object, uint64_t id)
{
    EACH_ROW(method, methods, name)
    if (method->object == object && method->id == id)
        return method;
    return NULL;
}

const struct firmware_command *module_command(uint16_t opcode, uint16_t general_type)
{
    EACH_ROW(command, commands, name)
    if (command->opcode == opcode && command->general_type == general_type)
        return command;
    return NULL;
}

const struct firmware_command *module_driver_command(uint16_t opcode)
{
    EACH_ROW(command, driver_commands, name)
    if (command->opcode == opcode)
        return command;
    return NULL;
}

const struct opcode *module_opcode(uint8_t code)
{
    EACH_ROW(opcode, opcodes, run)
    if (opcode->code == code)
        return opcode;
    return NULL;
}

static uint64_t capability_value(const struct capability *capability, uint64_t attribute)
{
    if (capability->value == AS_LOGARITHM || capability->value == AS_LOGARITHM_OF_NEXT)
        return g_bit_storage(attribute + (capability->value == AS_LOGARITHM_OF_NEXT)) - 1;
    return capability->value == AS_ATTRIBUTE ? attribute : capability->value;
}

bool module_fill_capabilities(const struct device *device, unsigned page, void *data)
{
    bool known = false;

    EACH_ROW(capability, capabilities, field)
    {
        uint64_t attribute = device->attr[capability->needs];

        if (capability->page != page)
            continue;
        known = true;
        if (attribute)
            prm_set(data, capability->field, capability_value(capability, attribute));
    }
    return known;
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

    EACH_ROW(method, methods, name)
    add_name(names, method->name);
    EACH_ROW(command, commands, name)
    add_command(names, command);
    EACH_ROW(command, driver_commands, name)
    add_command(names, command);
    g_ptr_array_sort(names, compare_names);
    return names;
}
