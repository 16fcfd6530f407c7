#include "dialect/runai/classes.h"

#include "base/mem.h"
#include "base/text.h"

static const struct builtin_class {
    const char *name;
    int64_t value;
    enum work_class work_class;
} classes[] = {
    {"train", 50, WORK_TRAINING},
    {"build-preemptible", 75, WORK_INTERACTIVE},
    {"interactive-preemptible", 75, WORK_INTERACTIVE},
    {"build", 100, WORK_INTERACTIVE},
    {"inference", 125, WORK_INFERENCE},
    {"very-low", 25},
    {"low", 40},
    {"medium-low", 65},
    {"medium", 80},
    {"medium-high", 90},
    {"high", 125},
    {"very-high", 150},
};

static const char *const work_names[] = {[WORK_TRAINING] = "training",
                                         [WORK_INTERACTIVE] = "interactive",
                                         [WORK_INFERENCE] = "inference"};

static const struct builtin_class *find(const char *name)
{
    for (size_t i = 0; name && i < ARRAY_LEN(classes); i++) {
        if (str_equal(classes[i].name, name))
            return &classes[i];
    }
    return NULL;
}

const char *class_builtin_name(size_t index)
{
    return index < ARRAY_LEN(classes) ? classes[index].name : NULL;
}

bool class_builtin_priority(const char *name, int64_t *value)
{
    const struct builtin_class *class = find(name);

    if (class)
        *value = class->value;
    return class != NULL;
}

enum work_class work_class_of(const char *name, const char *kind_class)
{
    const struct builtin_class *class = find(name);

    if (!class || class >= classes + CLASSES_THAT_NAME_WORK)
        class = find(kind_class);
    return class ? class->work_class : WORK_TRAINING;
}

const char *work_class_name(enum work_class work_class)
{
    return work_names[work_class];
}

bool work_class_parse(const char *name, enum work_class *work_class)
{
    for (size_t i = 0; i < ARRAY_LEN(work_names); i++) {
        if (str_equal(work_names[i], name)) {
            *work_class = (enum work_class)i;
            return true;
        }
    }
    return false;
}
