#include "format/log_filter.h"

enum {
    LONGEST_SEQUENCE_BYTES = 64
};

static bool starts_sequence(const struct text *held)
{
    return held->length >= 2 && held->bytes[0] == '\033';
}

/* Whether `byte` belongs to what is held. */
static bool continues(const struct text *held, unsigned char byte)
{
    if (starts_sequence(held))
        return byte >= ' ' && byte <= '~' && held->length < LONGEST_SEQUENCE_BYTES;
    return held->bytes[0] == '\033' ? byte == '[' : (byte & 0xc0) == 0x80;
}

static bool is_whole_character(const struct text *held)
{
    unsigned char lead = (unsigned char)held->bytes[0];

    return lead != '\033' && held->length == 1U + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
}

void log_filter_finish(struct log_filter *filter, struct text *out)
{
    text_add_printable(out, text_string(&filter->held));
    text_truncate(&filter->held, 0);
}

void log_filter_add(struct log_filter *filter, struct text *out, const char *bytes, size_t length)
{
    struct text *held = &filter->held;

    for (const char *c = bytes; c < bytes + length; c++) {
        if (held->length && !continues(held, (unsigned char)*c))
            log_filter_finish(filter, out);
        if (!*c) {
            text_add(out, "\\x00");
        } else if (starts_sequence(held) && *c >= '@') {
            text_truncate(held, 0);
        } else if (!held->length && ((*c >= ' ' && *c <= '~') || strchr("\n\r\t", *c))) {
            text_add_char(out, *c);
        } else {
            text_add_char(held, *c);
            if (is_whole_character(held))
                log_filter_finish(filter, out);
        }
    }
}

void log_filter_release(struct log_filter *filter)
{
    text_release(&filter->held);
}
