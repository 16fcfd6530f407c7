/* reactor.h - what the client's thread sleeps on: descriptors and timers. */
#pragma once

#include "base/duration.h"
#include "base/heap.h"

#include <sys/epoll.h>

/* Embedded in its owner, which sets `fire` and cancels the timer before it goes away. */
struct timer {
    void (*fire)(struct timer *timer);
    int64_t due_ms;
    struct heap_slot slot;
};

struct reactor {
    int epoll;
    int speed; /* milliseconds on this clock to a real one */
    struct heap timers;
    unsigned seed;
};

/* To be released even if it fails. */
bool reactor_init(struct reactor *reactor, int speed, struct error *err);
void reactor_release(struct reactor *reactor);

/* Monotonic. Any thread may ask. */
int64_t reactor_now_ms(const struct reactor *reactor);
/* A random time from `ms` up to `ms + spread_ms`. */
int64_t reactor_jitter(struct reactor *reactor, int64_t ms, int64_t spread_ms);

/* Replaces any earlier schedule of that timer. */
void reactor_schedule(struct reactor *reactor, struct timer *timer, int64_t delay_ms);
void reactor_cancel(struct reactor *reactor, struct timer *timer);
void reactor_fire_due(struct reactor *reactor);

/* Sets the epoll events to wait for; 0 forgets the descriptor. */
bool reactor_watch(struct reactor *reactor, int descriptor, uint32_t events);
/* Sleeps for so long, whatever happens meanwhile. */
void reactor_rest(const struct reactor *reactor, int64_t ms);
/* Sleeps until a descriptor is ready or a timer is due. Returns how many `events` it filled. */
int reactor_wait(struct reactor *reactor, struct epoll_event *events, int capacity);

static inline bool timer_is_scheduled(const struct timer *timer)
{
    return timer->slot.position != 0;
}
