/* registrar.h - puts the webhook in force and keeps it so: its certificates in a Secret, and its
 * two configurations. Both stay when allot stops, so that no queued work slips in meanwhile. */
#pragma once

#include "kube/kube.h"
#include "reconcile/review.h"

struct registrar;

struct registrar_options {
    /* With a URL allot owns the configurations. With a Service it fills in their caBundle, or all
     * their hooks if an annotation names its port, but never creates them. */
    const char *url, *service;
    const char *service_namespace;

    void *server;
    bool (*set_certificate)(void *server, const char *certificate, const char *key,
                            struct error *err);
    void (*set_context_take)(void *server, struct review_context *context);
};

/* Both fail on what the API server would not accept. */
bool registrar_check_url(const char *url, struct error *err);
bool registrar_check_service(const char *name, struct error *err);

/* Borrows the client and all strings. */
struct registrar *registrar_new(struct kube *kube, const char *system_namespace,
                                const struct registrar_options *options);
void registrar_free(struct registrar *registrar);

/* Returns whether the message was the registrar's. */
bool registrar_apply(struct registrar *registrar, const struct kube_message *message);
/* Nothing is written before the first context. */
void registrar_set_context_take(struct registrar *registrar, struct review_context *context);
/* Does what is due. Returns when to call it again though nothing changes, or NEVER. */
int64_t registrar_tend(struct registrar *registrar, int64_t now_ms);
/* A standby serves the certificates that it finds, and writes nothing. Otherwise the writes are
 * of that term, as in kube_request. It starts as no standby, with term 0. */
void registrar_set_role(struct registrar *registrar, bool standby, uint64_t term);
/* Whether the API server has been seen to call the webhook, or will once this pod is ready; or, to
 * a standby, would trust it. */
bool registrar_in_force(const struct registrar *registrar);
