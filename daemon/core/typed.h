/* SPDX-License-Identifier: MIT */
/*
 * Typed access to what objects and calls hold. The core keeps those as struct rd_untyped, which
 * converts to nothing, so a kind must name the type. Each macro here asserts that it is the one
 * that was declared or created. `tag` is the name of a struct; a table that
 * starts with another's rows may be read as that one.
 */
#pragma once

#include "daemon/core/object.h"

struct rd_call;

/* Of an object or, for a call, rd_call.params. */
#define RD_PARAMS_OF(holder, tag) \
    RD_CHECKED(const, tag, (holder)->params, \
               _Generic((holder), struct rd_call *: rd_call_params_record, \
                        const struct rd_call *: rd_call_params_record, \
                        default: rd_object_params_record)(holder))
#define RD_CHANGES_OF(call, tag) \
    RD_CHECKED(const, tag, (call)->changes, rd_call_params_record(call))
#define RD_RESULT_OF(call, tag) RD_CHECKED(, tag, (call)->result, (call)->method->result())

#define RD_STATE_OF(object, tag) RD_CHECKED(, tag, (object)->state, (object)->kind->state())
#define RD_SHOWN_STATE_OF(object, tag) \
    RD_CHECKED(, tag, (object)->shown_state, (object)->kind->state())
#define RD_SHOWN_PARAMS_OF(object, tag) \
    RD_CHECKED(const, tag, (object)->shown_params, (object)->kind->params())
#define RD_EXTRA_OF(object, tag) ((struct tag *)rd_checked_extra(object, #tag))

/* For a kind's declaration. */
#define RD_EXTRA(tag) .extra_size = sizeof(struct tag), .extra_tag = #tag

/* The library's object. NULL if there is none, or if `object` is NULL, as an absent REF is. */
#define RD_HW_OF(object, tag) ((struct tag *)rd_checked_hw(object, #tag))

/* The same, and the object no longer has it. */
#define RD_TAKE_HW(object, tag) ((struct tag *)rd_taken_hw(object, #tag))

/* For a library constructor: keeps what it returned as the object's `hw`, or fails with errno. */
#define RD_CREATED(call, tag, hw) rd_created(call, (struct tag *){hw}, #tag)

/* The rest serves the macros above. */

#define RD_CHECKED(qualifier, tag, value, record) \
    ((qualifier struct tag *)rd_checked_value(value, record, tag##_record()))

const struct rd_record *rd_object_params_record(const struct rd_object *object);
const struct rd_record *rd_call_params_record(const struct rd_call *call);
void *rd_checked_value(const void *value, const struct rd_record *record,
                       const struct rd_record *wanted);
void *rd_checked_extra(const struct rd_object *object, const char *tag);
void *rd_checked_hw(const struct rd_object *object, const char *tag);
void *rd_taken_hw(struct rd_object *object, const char *tag);
int rd_created(struct rd_call *call, void *hw, const char *tag);
