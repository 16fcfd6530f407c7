#include "control/log.h"

#include "base/timestamp.h"

#include <stdio.h>
#include <time.h>

int64_t wall_clock_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / MS_NS;
}

PRINTF_LIKE(2, 0) static void write_line(const char *level, const char *format, va_list arguments)
{
    SCOPED(text) struct text message = {0}, line = {0};

    text_vprintf(&message, format, arguments);
    timestamp_add(&line, wall_clock_ms() * MS_NS, 3);
    text_printf(&line, " %s: ", level);
    text_add_printable(&line, text_string(&message));
    fprintf(stderr, "%s\n", line.bytes);
}

void log_info(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line("info", format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line("warning", format, arguments);
    va_end(arguments);
}
