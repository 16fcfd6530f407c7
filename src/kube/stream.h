/* stream.h - one long request, with a transport of its own. See kube_stream. */
#pragma once

#include "kube/kubeconfig.h"

bool stream_read(const struct kubeconfig *config, const char *user_agent, const char *path,
                 kube_stream_fn take, void *context, struct kube_message *outcome);
