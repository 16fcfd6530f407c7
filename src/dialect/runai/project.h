/* project.h - a Project or a Department as the engine's facts, and a Project's namespaces. */
#pragma once

#include "dialect/kai/queue.h"
#include "dialect/runai/classes.h"

#define NODE_TYPE_LABEL "run.ai/type"
#define PROJECT_NAMESPACE_PREFIX "runai-"
#define DEFAULT_DEPARTMENT "default"
#define ENFORCE_SCHEDULER_ANNOTATION "runai/enforce-scheduler-name"

/* A Project that names no Department belongs to the default one, if `default_exists`. */
struct queue_reading project_read(const struct doc *project, bool default_exists);
struct queue_reading department_read(const struct doc *department);

/* These take either kind. */

/* 0 if there is none. */
int64_t project_time_limit_ms(const struct doc *project, enum work_class work_class);
/* The list of the types that such work is confined to, or NULL. */
const struct doc *project_node_types(const struct doc *project, enum work_class work_class);
/* Adds the time limits to the status, in words. */
void project_put_terms(struct arena *arena, struct doc *status, const struct doc *project);

/* The Project that a namespace would belong to if that Project existed, or NULL. Borrows. */
const char *project_of_namespace(const char *name, const struct pairs *labels);
/* The namespace that is made for a Project which has none. Fails if the name makes none. */
bool project_namespace_name(struct arena *arena, const char *project, const char **name,
                            struct error *err);
/* The object to create, which also serves as the patch that labels one. */
struct doc *project_namespace_manifest(struct arena *arena, const char *project, const char *name);
