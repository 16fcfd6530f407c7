#include "harness.h"

#include "format/json.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

#ifndef __clang__
/* libFuzzer keeps only seeds that cover something new. Without coverage, their lengths stand in. */
__attribute__((section("__libfuzzer_extra_counters"),
               aligned(64))) static volatile uint8_t lengths[4096];

__attribute__((no_sanitize_address)) static void note_length(size_t length)
{
    lengths[length % sizeof(lengths)] = 1;
}
#endif

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
#ifndef __clang__
    note_length(length);
#endif
    fuzz_one((const char *)bytes, length);
    return 0;
}

void fuzz_fail(const char *claim, const char *file, int line)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, claim);
    abort();
}

const char *fuzz_file(const char *bytes, size_t length)
{
    static int descriptor;
    static char path[32];

    if (!*path) {
        descriptor = memfd_create("input", 0);
        snprintf(path, sizeof(path), "/proc/self/fd/%d", descriptor);
    }
    REQUIRE(ftruncate(descriptor, 0) == 0 &&
            pwrite(descriptor, bytes, length, 0) == (ssize_t)length);
    return path;
}

void fuzz_require_json(const struct text *text)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    SCOPED(arena) struct arena arena = {0};
    struct error err;

    if (!json_read(reader, &arena, text_string(text), text->length, &err))
        fuzz_fail(err.message, text_string(text), 0);
}
