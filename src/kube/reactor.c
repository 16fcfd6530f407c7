#include "kube/reactor.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

/* This clock also runs while the machine is suspended, as the time of a Lease does. */
static int64_t monotonic_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static bool due_before(const struct heap_slot *a, const struct heap_slot *b)
{
    return CONTAINER_OF(a, struct timer, slot)->due_ms <
           CONTAINER_OF(b, struct timer, slot)->due_ms;
}

bool reactor_init(struct reactor *reactor, int speed, struct error *err)
{
    *reactor = (struct reactor){
        .epoll = epoll_create1(EPOLL_CLOEXEC),
        .speed = GREATER(speed, 1),
        .timers.before = due_before,
        .seed = (unsigned)monotonic_us(),
    };
    return reactor->epoll >= 0 || error_set(err, "cannot create an epoll: %s", strerror(errno));
}

void reactor_release(struct reactor *reactor)
{
    heap_release(&reactor->timers);
    if (reactor->epoll >= 0)
        close(reactor->epoll);
}

int64_t reactor_now_ms(const struct reactor *reactor)
{
    return monotonic_us() * reactor->speed / 1000;
}

int64_t reactor_jitter(struct reactor *reactor, int64_t ms, int64_t spread_ms)
{
    return ms + rand_r(&reactor->seed) % (spread_ms + 1);
}

void reactor_schedule(struct reactor *reactor, struct timer *timer, int64_t delay_ms)
{
    timer->due_ms = reactor_now_ms(reactor) + delay_ms;
    heap_put(&reactor->timers, &timer->slot);
}

void reactor_cancel(struct reactor *reactor, struct timer *timer)
{
    heap_remove(&reactor->timers, &timer->slot);
}

void reactor_fire_due(struct reactor *reactor)
{
    int64_t now_ms = reactor_now_ms(reactor);

    /* Counted, so that a timer which keeps setting itself cannot starve the descriptors. */
    for (size_t left = reactor->timers.slots.count; left > 0; left--) {
        struct timer *timer = HEAP_TOP(&reactor->timers, struct timer, slot);

        if (!timer || timer->due_ms > now_ms)
            return;
        reactor_cancel(reactor, timer);
        timer->fire(timer);
    }
}

bool reactor_watch(struct reactor *reactor, int descriptor, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.fd = descriptor};

    if (!events)
        return epoll_ctl(reactor->epoll, EPOLL_CTL_DEL, descriptor, NULL) == 0;
    return epoll_ctl(reactor->epoll, EPOLL_CTL_ADD, descriptor, &event) == 0 ||
           (errno == EEXIST && epoll_ctl(reactor->epoll, EPOLL_CTL_MOD, descriptor, &event) == 0);
}

void reactor_rest(const struct reactor *reactor, int64_t ms)
{
    if (ms > 0)
        usleep((useconds_t)(ms * 1000 / reactor->speed));
}

int reactor_wait(struct reactor *reactor, struct epoll_event *events, int capacity)
{
    const struct timer *next = HEAP_TOP(&reactor->timers, struct timer, slot);
    int timeout_ms = -1;

    if (next) {
        int64_t left_ms = next->due_ms - reactor_now_ms(reactor);

        timeout_ms = left_ms <= 0
                         ? 0
                         : (int)((LESSER(left_ms, HOUR_MS) + reactor->speed - 1) / reactor->speed);
    }

    int count = epoll_wait(reactor->epoll, events, capacity, timeout_ms);

    return GREATER(count, 0);
}
