/* The requests that wait for an app, and their way to its instances, strictly in order. */
#pragma once

#include "apps/instance.h"

typedef struct App App;
typedef struct WakeEntry WakeEntry;

typedef enum TicketState {
        TICKET_NONE,
        TICKET_WAITING,
        TICKET_GRANTED, /* the request may be sent on slot.connection */
        TICKET_REFUSED, /* see `error`; the request may have been sent before the app failed */
        TICKET_CUT,     /* the app must stop now */
} TicketState;

/* In the order of how long they last. */
typedef enum TicketKind {
        TICKET_REQUEST,
        TICKET_DOWNLOAD,
        TICKET_STREAM,
        TICKET_TUNNEL,
} TicketKind;

/* A request's claim on an app, embedded in its owner. It keeps the App alive until it is released. */
typedef struct Ticket {
        Task *wake;     /* posted when the state changes, and by the connection */
        bool may_reuse; /* it can travel on a kept connection */
        bool has_moved; /* to a successor of the app that it was taken for; its owner may clear this */
        bool passive;   /* see idleness.h */
        const Forward *forward; /* the request; or NULL */
        WakeEntry *woke;        /* while the app that it has woken has not answered; else NULL */
        TicketKind kind;
        TicketState state;
        int error; /* why it could not be connected; 0 if the app has failed */
        App *app;
        Instance *instance;
        Slot slot; /* its link also serves for the queue */
        Usec granted_at;
} Ticket;

#define TICKETS_FOREACH(ticket, list) LIST_FOREACH (Ticket, ticket, list, slot.link)

typedef struct Queue {
        void (*unreachable)(struct Queue *queue, const char *problem);
        Instance *instances;
        unsigned n_instances;
        unsigned turn; /* breaks ties between equally busy instances */
        List waiting;
        size_t n_waiting;
} Queue;

#define INSTANCES_FOREACH(instance, queue)                                                                  \
        for (Instance *instance = (queue)->instances; instance < (queue)->instances + (queue)->n_instances; \
             instance++)

/* These two take a ticket that is in no list. */
void queue_append(Queue *queue, Ticket *ticket);
void queue_prepend(Queue *queue, Ticket *ticket);

/* Takes the ticket out of the queue or its instance, and gives it the state. */
void queue_remove(Queue *queue, Ticket *ticket, TicketState state);

/* The same, and its owner is woken. */
void queue_turn_away(Queue *queue, Ticket *ticket, TicketState state);

/* Grants tickets from the front for as long as an instance has room, or refuses them if all have failed. */
void queue_dispatch(Queue *queue);

/* Grants or refuses a ticket that is in no list, past the queue and Concurrency=. */
void queue_bypass(Queue *queue, Ticket *ticket, Instance *instance);

size_t queue_count_granted(const Queue *queue); /* without probes */

/* A connection failed before it had taken a byte. Returns `code` with the reason, or -EAGAIN if the
 * request has to wait; the instance then reports when to try again. */
int queue_note_miss(Instance *instance, int code, Error *error);

/* Reports such a reason. */
void queue_note_unreachable(Queue *queue, Instance *instance, const Slot *slot, const char *problem);

/* The app has closed a new connection without a byte. Returns true if that needs no report of its own. */
bool queue_note_hangup(Instance *instance, const Slot *slot);

/* The app has sent bytes; `is_head` if they completed the head of a reply. */
void queue_note_output(Instance *instance, const Slot *slot, bool is_head);

/* The slot has waited ResponseTimeoutSec. Returns how much longer it must, or 0 if it is to fail now. */
Usec queue_time_out(Instance *instance, Slot *slot);

/* If the slot has effects and is unread, sees to it that it never runs, and returns true. Where the request
 * cannot be taken out of the listener, that means killing the instance. */
bool queue_take_back(Instance *instance, const Slot *slot);
