/* stopping.h - how an owner is kept from making pods, and how that is undone. */
#pragma once

#include "dialect/kinds/table.h"

struct off_switch {
    bool present; /* it has one that does no other harm */
    bool unread;  /* only its metadata is watched, which does not say where it stands */
    bool off;
    int64_t size;         /* that switches it on again; 0 if that is not known */
    int64_t suspended_ms; /* since when its status has said so, or 0 */
};

struct off_switch off_switch_read(const struct kind *kind, const struct doc *owner);
/* The merge patch that switches it on with that size, or off with 0. */
struct doc *off_switch_patch(struct arena *arena, const struct kind *kind, int64_t size,
                             int64_t now_ms);
/* The merge patch that has its controller fail it, by a deadline of a second. */
struct doc *deadline_patch(struct arena *arena, const struct kind *kind);
