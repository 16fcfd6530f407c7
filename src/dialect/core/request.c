#include "dialect/core/request.h"

#include "dialect/units.h"

/* Kubernetes rounds after adding up a pod, so the sums are kept in billionths until the end. */
struct row {
    const char *name;
    total running;   /* containers and sidecars */
    total sidecars;  /* those declared so far */
    total init_peak; /* the most that any init container needs with its sidecars */
    total container; /* of the one being read */
};

struct sheet {
    struct row rows[REQUEST_MAX_NAMES];
    size_t count;
    struct row overflow;
    bool ok;
    struct error *err;
};

/* Keeps the first error. */
static void fail(struct sheet *sheet, const char *name, struct error *cause)
{
    if (sheet->ok) {
        *sheet->err = *cause;
        sheet->ok = error_wrap(sheet->err, "%.100s", name);
    }
}

static struct row *row_for(struct sheet *sheet, const char *name)
{
    struct error err;

    for (size_t i = 0; i < sheet->count; i++) {
        if (str_equal(sheet->rows[i].name, name))
            return &sheet->rows[i];
    }
    if (sheet->count == REQUEST_MAX_NAMES) {
        error_set(&err, "a pod may ask for at most %d different resources", REQUEST_MAX_NAMES);
        fail(sheet, name, &err);
        return &sheet->overflow;
    }
    sheet->rows[sheet->count] = (struct row){.name = name};
    return &sheet->rows[sheet->count++];
}

static bool read_quantity(const struct doc *value, total *nanos, struct error *err)
{
    const char *text = doc_scalar(value, "");

    if (!text)
        return error_set(err, "expected a quantity, got %s", doc_type_name(value));
    if (!quantity_parse(text, nanos, err))
        return false;
    return *nanos >= 0 || error_set(err, "'%.64s' is negative", text);
}

static total amount_in(struct sheet *sheet, const struct doc *value)
{
    struct error err;
    total nanos;

    if (value->type == DOC_NULL)
        return 0;
    if (read_quantity(value, &nanos, &err))
        return nanos;
    fail(sheet, value->key, &err);
    return (total)AMOUNT_MAX * NANO;
}

static bool is_list(struct sheet *sheet, const struct doc *list)
{
    struct error err;

    if (list && list->type != DOC_OBJECT) {
        error_set(&err, "expected a map, got %s", doc_type_name(list));
        fail(sheet, list->key, &err);
    }
    return doc_is(list, DOC_OBJECT);
}

/* Raises the present container's amounts to those of `list`, but for the names in `except`. */
static void raise_to(struct sheet *sheet, const struct doc *list, const struct doc *except)
{
    if (!is_list(sheet, list))
        return;
    DOC_EACH(value, list) {
        struct row *row = row_for(sheet, value->key);

        if (row != &sheet->overflow && !doc_get(except, value->key)) {
            total amount = amount_in(sheet, value);

            row->container = GREATER(row->container, amount);
        }
    }
}

static void read_container(struct sheet *sheet, const struct doc *container,
                           const struct doc *statuses, bool resize_refused)
{
    const struct doc *requests = doc_at(container, "resources.requests");
    const struct doc *status = doc_find(statuses, "name", doc_string(container, "name"));
    const struct doc *actual = doc_get(status, "resources");

    for (size_t i = 0; i < sheet->count; i++)
        sheet->rows[i].container = 0;
    if (is_list(sheet, doc_get(container, "resources")) && !(actual && resize_refused)) {
        raise_to(sheet, requests, NULL);
        raise_to(sheet, doc_at(container, "resources.limits"), requests);
    }
    if (actual) {
        raise_to(sheet, doc_get(actual, "requests"), NULL);
        raise_to(sheet, doc_get(status, "allocatedResources"), NULL);
    }
}

static void add_containers(struct sheet *sheet, const struct doc *pod)
{
    const struct doc *resize =
        doc_find(doc_at(pod, "status.conditions"), "type", "PodResizePending");
    bool refused = str_equal(doc_string(resize, "reason"), "Infeasible");

    DOC_EACH(container, doc_at(pod, "spec.containers")) {
        read_container(sheet, container, doc_at(pod, "status.containerStatuses"), refused);
        for (struct row *row = sheet->rows; row < sheet->rows + sheet->count; row++)
            row->running += row->container;
    }
    DOC_EACH(container, doc_at(pod, "spec.initContainers")) {
        bool sidecar = container_is_sidecar(container);

        read_container(sheet, container,
                       sidecar ? doc_at(pod, "status.initContainerStatuses") : NULL, refused);
        for (struct row *row = sheet->rows; row < sheet->rows + sheet->count; row++) {
            row->init_peak = GREATER(row->init_peak, row->sidecars + row->container);
            row->sidecars += sidecar ? row->container : 0;
            row->running += sidecar ? row->container : 0;
        }
    }
    for (struct row *row = sheet->rows; row < sheet->rows + sheet->count; row++)
        row->running = GREATER(row->running, row->init_peak);
}

static bool has_pod_level(const char *name)
{
    return str_equal(name, "cpu") || str_equal(name, "memory") || str_starts(name, "hugepages-");
}

static void add_pod_level(struct sheet *sheet, const struct doc *spec)
{
    const struct doc *limits = doc_at(spec, "resources.limits");
    const struct doc *requests = doc_at(spec, "resources.requests");
    const struct doc *overhead = doc_get(spec, "overhead");

    DOC_EACH(value, is_list(sheet, limits) ? limits : NULL) {
        if (has_pod_level(value->key) && !row_for(sheet, value->key)->running)
            row_for(sheet, value->key)->running = amount_in(sheet, value);
    }
    DOC_EACH(value, is_list(sheet, requests) ? requests : NULL) {
        if (has_pod_level(value->key))
            row_for(sheet, value->key)->running = amount_in(sheet, value);
    }
    DOC_EACH(value, is_list(sheet, overhead) ? overhead : NULL)
        row_for(sheet, value->key)->running += amount_in(sheet, value);
}

int64_t request_mig_slices(const char *name)
{
    static const char mig[] = "nvidia.com/mig-";

    if (!str_starts(name, mig))
        return 0;
    name += strlen(mig);
    /* A compute instance, such as 1c.3g.20gb, has that many of its GPU instance's slices. */
    return name[0] >= '1' && name[0] <= '9' && (name[1] == 'g' || name[1] == 'c') ? name[0] - '0'
                                                                                  : 0;
}

bool request_has_mig(const struct resources *resources)
{
    for (size_t i = 0; i < resources->named_count; i++) {
        if (request_mig_slices(resources->named[i].name))
            return true;
    }
    return false;
}

/* How many GPUs of quota one unit of a resource is: a MIG instance counts its compute slices. */
static int64_t gpus_in(const char *name)
{
    if (str_equal(name, NVIDIA_GPU) || str_equal(name, NVIDIA_GPU ".shared") ||
        str_equal(name, "amd.com/gpu"))
        return 1;
    return request_mig_slices(name);
}

/* Adds one resource to `out`, whose named amounts go to `named`. */
static bool convert(const char *name, total nanos, struct resources *out,
                    struct named_amount *named, struct error *err)
{
    static const char *const basic_names[DIMENSION_COUNT] = {
        [METER_CPU] = "cpu", [METER_MEMORY] = "memory", [DIMENSION_PODS] = "pods"};
    int dimension = METER_CPU;
    int64_t amount;

    while (dimension < DIMENSION_COUNT && !str_equal(name, basic_names[dimension]))
        dimension++;

    bool in_range = amount_from_nanos(nanos, dimension == METER_CPU ? CPU_UNIT : 1, &amount);
    total gpus = out->basic[METER_GPU] + (total)amount * gpus_in(name) * GPU_UNIT;

    if (dimension < DIMENSION_COUNT)
        out->basic[dimension] = amount;
    else if (amount)
        named[out->named_count++] = (struct named_amount){name, amount};
    out->basic[METER_GPU] = amount_clamp(gpus);
    if (!in_range || gpus > AMOUNT_MAX)
        return error_set(err, "the amount is too large");
    return nanos % NANO == 0 || !strchr(name, '/') ||
           error_set(err, "the amount must be a whole number");
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct named_amount *)a)->name, ((const struct named_amount *)b)->name);
}

bool request_of_pod(struct arena *arena, const struct doc *pod, struct resources *request,
                    struct error *err)
{
    struct sheet sheet;
    struct error cause;

    /* The rows are left as they are: zeroing them would cost more than reading the pod. */
    sheet.count = 0;
    sheet.overflow = (struct row){0};
    sheet.ok = true;
    sheet.err = err;
    add_containers(&sheet, pod);
    add_pod_level(&sheet, doc_get(pod, "spec"));

    struct named_amount *named = ARENA_NEW(arena, struct named_amount, sheet.count);

    *request = (struct resources){.named = named};
    for (const struct row *row = sheet.rows; row < sheet.rows + sheet.count; row++) {
        if (!convert(row->name, row->running, request, named, &cause))
            fail(&sheet, row->name, &cause);
    }
    request->basic[DIMENSION_PODS] = 1;
    qsort(named, request->named_count, sizeof(*named), by_name);
    return sheet.ok;
}

bool request_read_capacity(struct arena *arena, const struct doc *list, struct resources *capacity,
                           struct error *err)
{
    struct named_amount *named = ARENA_NEW(arena, struct named_amount, doc_count(list));
    bool ok = true;

    *capacity = (struct resources){.named = named};
    DOC_EACH(value, doc_is(list, DOC_OBJECT) ? list : NULL) {
        struct resources before = *capacity;
        total nanos;

        if (!read_quantity(value, &nanos, err) ||
            !convert(value->key, nanos, capacity, named, err)) {
            *capacity = before;
            ok = error_wrap(err, "%.100s", value->key);
        }
    }
    qsort(named, capacity->named_count, sizeof(*named), by_name);
    return ok;
}
