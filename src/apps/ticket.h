/* What a request does with its Ticket: all that a back end needs of an app. */
#pragma once

#include "apps/app-info.h"
#include "apps/idleness.h"
#include "apps/queue.h"

/* Queues the ticket, whose `wake`, `forward`, `passive`, `may_reuse` and slot.has_effects are set, and grants
 * it at once if it can. It may end up with a successor of the app. -ENOBUFS: the queue is full. */
int ticket_take(Ticket *ticket, App *app);

/* Grants or refuses it at once. A probe is not counted as use. */
void ticket_take_for_probe(Ticket *ticket, App *app, Instance *instance);

/* For a granted ticket of a CGI app, in place of a connection. `variables` are each ended by a NUL. */
int ticket_start_cgi(Ticket *ticket, const Buffer *variables, Child **child, Error *error);

/* Its kept connection was unfit. It returns to the front of the queue, for a new one. */
void ticket_retry(Ticket *ticket);

/* Its connection failed before it had taken a byte. It returns to the queue, or is refused. */
void ticket_note_miss(Ticket *ticket, int error);

/* See queue_note_hangup(). */
bool ticket_note_hangup(Ticket *ticket);

/* The app has sent bytes; `is_head` if they completed the head of its reply. */
void ticket_note_output(Ticket *ticket, bool is_head);

/* What its reply has turned out to be. */
void ticket_set_kind(Ticket *ticket, TicketKind kind);

/* It has waited ResponseTimeoutSec, in the queue or for a head. Returns how much longer it must, or 0. */
Usec ticket_time_out(Ticket *ticket);

/* Its client is being cut off. If it has effects and the app has not read it, it is refused and never runs.
 */
void ticket_take_back(Ticket *ticket);

/* Whether it is in the queue of this app, or of one that is about to pass its queue on to it. */
bool ticket_leads_to(const Ticket *ticket, const App *app);

bool ticket_app_is_suspended(const Ticket *ticket);
bool ticket_instance_is_running(const Ticket *ticket);
bool ticket_instance_is_frozen(const Ticket *ticket);
unsigned ticket_retry_after(const Ticket *ticket); /* seconds */

/* Logs what a FastCGI app has sent as its standard error, as output_take_lines() does. */
void ticket_log_output(Ticket *ticket, Buffer *text, bool all);

/* Keeps its connection for a later request, if the instance runs on. */
void ticket_park_connection(Ticket *ticket, uint32_t reply_kind);

/* For a request to php-fpm: if no worker has taken it, asks for another and returns true. */
bool ticket_ask_for_worker(const Ticket *ticket);

/* Closes its connection. Does nothing to a ticket that was not taken. */
void ticket_release(Ticket *ticket);
