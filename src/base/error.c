#include "base/error.h"

#include "base/text.h"

void error_write(struct error *err, bool keep_cause, const char *format, ...)
{
    SCOPED(text) struct text raw = {0}, safe = {0};
    va_list arguments;

    va_start(arguments, format);
    text_vprintf(&raw, format, arguments);
    va_end(arguments);
    if (keep_cause)
        text_printf(&raw, ": %s", err->message);
    text_truncate(&raw, sizeof(err->message));
    text_add_printable(&safe, text_string(&raw));
    text_truncate(&safe, sizeof(err->message) - 1);
    memcpy(err->message, text_string(&safe), safe.length + 1);
}
