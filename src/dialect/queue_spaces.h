/* queue_spaces.h - Queues, Projects and Departments are all queues of the engine. They may share a
 * name, so each kind has a space of its own. */
#pragma once

#include "base/text.h"
#include "dialect/kinds/table.h"
#include "engine/queue.h"

enum queue_space {
    SPACE_QUEUE,
    SPACE_PROJECT,
    SPACE_DEPARTMENT,
    SPACE_COUNT
};

static inline const struct kind *space_kind(enum queue_space space)
{
    return kind_at(KIND_QUEUE + (size_t)space);
}

static inline enum queue_space space_of_kind(const struct kind *kind)
{
    return (enum queue_space)(kind_id(kind) - KIND_QUEUE);
}

/* That of Queues, unless the name is another's kind. */
static inline enum queue_space space_named(const char *kind_name)
{
    return str_equal(kind_name, "Project")      ? SPACE_PROJECT
           : str_equal(kind_name, "Department") ? SPACE_DEPARTMENT
                                                : SPACE_QUEUE;
}

/* What a message calls it. */
static inline const char *queue_noun(const struct queue *queue)
{
    static const char *const nouns[SPACE_COUNT] = {"queue", "project", "department"};

    return nouns[queue->space];
}
