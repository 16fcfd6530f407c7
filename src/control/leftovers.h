/* leftovers.h - what a removed Kueue leaves pointing at its own webhook: the conversion of its
 * CRDs, which applying other CRDs does not undo, and its webhook configurations. allot changes
 * neither, since Kueue may still be running, but names the cure. What it may not read, it passes
 * over. */
#pragma once

#include "kube/kube.h"
#include "reconcile/view.h"

struct leftovers;

/* Follows them, to log each as it appears. */
struct leftovers *leftovers_new(struct kube *kube);
void leftovers_free(struct leftovers *leftovers);
DEFINE_AUTO(leftovers)

/* Returns whether the message was about them. */
bool leftovers_apply(struct leftovers *leftovers, const struct kube_message *message);

/* Adds those that the cluster has now. Nothing else may be under way on the client. */
void leftovers_find(struct kube *kube, struct findings *findings);
/* Puts the first dead conversion, which may be why a list failed, in place of that failure. */
void leftovers_explain(const struct findings *findings, struct error *err);
