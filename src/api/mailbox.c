/* Carries tasks from other threads to the loop. */
#include "api/mailbox.h"

#include <sys/eventfd.h>

static void on_bell(Watch *watch, uint32_t events) {
        Mailbox *mailbox = CONTAINER_OF(watch, Mailbox, watch);
        eventfd_t rings = 0;
        (void) eventfd_read(mailbox->bell, &rings);
        mailbox_deliver(mailbox);
}

static void on_delivery(Task *task) {
        mailbox_deliver(CONTAINER_OF(task, Mailbox, delivery));
}

int mailbox_init(Mailbox *mailbox) {
        *mailbox = (Mailbox){
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .watch.ready = on_bell,
                .delivery.run = on_delivery,
        };
        list_init(&mailbox->tasks);
        mailbox->bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
        return mailbox->bell < 0 ? negative_errno() : 0;
}

void mailbox_release(Mailbox *mailbox) {
        closep(&mailbox->bell);
        pthread_mutex_destroy(&mailbox->lock);
}

int mailbox_start(Mailbox *mailbox) {
        int r = watch_start(&mailbox->watch, mailbox->bell, EPOLLIN);
        if (r < 0)
                return r;
        pthread_mutex_lock(&mailbox->lock);
        mailbox->started = true;
        mailbox->loop_thread = pthread_self();
        pthread_mutex_unlock(&mailbox->lock);
        task_post(&mailbox->delivery);
        return 0;
}

void mailbox_stop(Mailbox *mailbox) {
        pthread_mutex_lock(&mailbox->lock);
        mailbox->started = false;
        pthread_mutex_unlock(&mailbox->lock);
        watch_stop(&mailbox->watch);
        task_cancel(&mailbox->delivery);
}

/* Needs the lock. */
static bool caller_is_loop(const Mailbox *mailbox) {
        return mailbox->started && pthread_equal(pthread_self(), mailbox->loop_thread);
}

void mailbox_run_or_post(Mailbox *mailbox, Task *task) {
        pthread_mutex_lock(&mailbox->lock);
        bool on_loop = caller_is_loop(mailbox);
        pthread_mutex_unlock(&mailbox->lock);
        if (on_loop)
                task->run(task);
        else
                mailbox_post(mailbox, task);
}

void mailbox_post(Mailbox *mailbox, Task *task) {
        pthread_mutex_lock(&mailbox->lock);
        bool on_loop = caller_is_loop(mailbox);
        bool ring = mailbox->started && !on_loop && list_is_empty(&mailbox->tasks);
        if (!list_is_linked(&task->link))
                list_append(&mailbox->tasks, &task->link);
        pthread_mutex_unlock(&mailbox->lock);

        if (on_loop)
                task_post(&mailbox->delivery);
        else if (ring)
                (void) eventfd_write(mailbox->bell, 1);
}

void mailbox_cancel(Mailbox *mailbox, Task *task) {
        pthread_mutex_lock(&mailbox->lock);
        list_remove(&task->link);
        pthread_mutex_unlock(&mailbox->lock);
}

void mailbox_deliver(Mailbox *mailbox) {
        List batch;
        list_init(&batch);

        pthread_mutex_lock(&mailbox->lock);
        LIST_FOREACH (Task, task, &mailbox->tasks, link) {
                list_remove(&task->link);
                list_append(&batch, &task->link);
        }
        while (!list_is_empty(&batch)) {
                Task *task = LIST_FIRST(Task, &batch, link);
                list_remove(&task->link);
                pthread_mutex_unlock(&mailbox->lock);
                task->run(task);
                pthread_mutex_lock(&mailbox->lock);
        }
        pthread_mutex_unlock(&mailbox->lock);
}
