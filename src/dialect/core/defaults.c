#include "dialect/core/defaults.h"

#include "base/amount.h"

static const char *const container_lists[] = {"containers", "initContainers"};

static void fill_in(struct arena *arena, struct doc *parent, const char *key,
                    const struct doc *from)
{
    DOC_EACH(value, doc_is(from, DOC_OBJECT) ? from : NULL) {
        if (!doc_get(doc_get(parent, key), value->key))
            doc_set(doc_put_object(arena, parent, key), value->key, doc_copy(arena, value));
    }
}

/* Fails if an amount of `low` is above that of `high`. */
static bool check_order(const struct doc *container, const struct doc *low, const struct doc *high,
                        const char *words, struct error *err)
{
    DOC_EACH(value, doc_is(low, DOC_OBJECT) ? low : NULL) {
        const char *a = doc_scalar(value, ""), *b = doc_scalar(doc_get(high, value->key), "");
        total a_nanos, b_nanos;

        if (a && b && quantity_parse(a, &a_nanos, err) && quantity_parse(b, &b_nanos, err) &&
            a_nanos > b_nanos)
            return error_set(err, "container '%.64s': %s for %.100s (%.32s > %.32s)",
                             str_or(doc_string(container, "name"), ""), words, value->key, a, b);
    }
    return true;
}

static bool apply_limits(struct arena *arena, struct doc *container, const struct doc *item,
                         struct error *err)
{
    struct doc *resources = doc_put_object(arena, container, "resources");

    /* A container's own limit goes before the default request. */
    fill_in(arena, resources, "requests", doc_get(resources, "limits"));
    fill_in(arena, resources, "limits", doc_get(item, "default"));
    fill_in(arena, resources, "limits", doc_get(item, "max"));
    fill_in(arena, resources, "requests", doc_get(item, "defaultRequest"));
    fill_in(arena, resources, "requests", doc_get(resources, "limits"));
    fill_in(arena, resources, "requests", doc_get(item, "min"));
    return check_order(container, doc_get(item, "min"), doc_get(resources, "requests"),
                       "the minimum is above its request", err) &&
           check_order(container, doc_get(resources, "limits"), doc_get(item, "max"),
                       "its limit is above the maximum", err);
}

bool defaults_of_limit_range(struct arena *arena, struct doc *spec, const struct doc *range,
                             struct error *err)
{
    DOC_EACH(item, doc_at(range, "spec.limits")) {
        for (size_t i = 0;
             i < ARRAY_LEN(container_lists) && str_equal(doc_string(item, "type"), "Container");
             i++) {
            DOC_EACH(container, doc_get(spec, container_lists[i])) {
                if (container->type == DOC_OBJECT && !apply_limits(arena, container, item, err))
                    return error_wrap(err, "LimitRange '%s'",
                                      str_or(doc_string(range, "metadata.name"), ""));
            }
        }
    }
    return true;
}

void defaults_of_runtime_class(struct arena *arena, struct doc *spec, const struct doc *class)
{
    fill_in(arena, spec, "overhead", doc_at(class, "overhead.podFixed"));
    fill_in(arena, spec, "nodeSelector", doc_at(class, "scheduling.nodeSelector"));
    DOC_EACH(toleration, doc_at(class, "scheduling.tolerations"))
        doc_append(doc_ensure_array(arena, spec, "tolerations"), NULL, doc_copy(arena, toleration));
}

bool defaults_check_requests(const struct doc *spec, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(container_lists); i++) {
        DOC_EACH(container, doc_get(spec, container_lists[i])) {
            if (!check_order(container, doc_at(container, "resources.requests"),
                             doc_at(container, "resources.limits"),
                             "its request is above its limit", err))
                return false;
        }
    }
    return true;
}
