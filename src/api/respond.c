/* The public functions that answer a request. A call that fails leaves the request open to another. */
#include <fcntl.h>
#include <sys/stat.h>

#include "api/call.h"

/* libmicrohttpd keeps a request's head and its response's in one small pool. */
#define RESPONSE_FIELDS_MAX (8 * KIB)

enum {
        STATUS_MIN = 200,
        STATUS_MAX = 599,
};

static bool is_framing(const char *name) {
        static const char *const names[] = {
                "Connection", "Content-Length", "Keep-Alive", "Trailer", "Transfer-Encoding", "Upgrade",
        };
        for (size_t i = 0; i < ELEMENTS(names); i++)
                if (strcaseeq(name, names[i]))
                        return true;
        return false;
}

static int add_field(Buffer *fields, const char *name, const char *value) {
        size_t length = strlen(value);
        if (!field_is_value(value, length))
                return -EINVAL;
        if (buffer_size(fields) + strlen(name) + length > RESPONSE_FIELDS_MAX)
                return -E2BIG;
        fields_add(fields, name, value);
        return buffer_error(fields);
}

int lull_add_header(lull_request *request, const char *name, const char *value) {
        if (!request || !name || !value || !field_is_name(name, strlen(name)) || is_framing(name))
                return -EINVAL;
        CALL_GUARD(request);
        int r = call_check_unanswered(request);
        return r < 0 ? r : add_field(&request->response.fields, name, value);
}

static int check_answer(const lull_request *call, int status) {
        if (status < STATUS_MIN || status > STATUS_MAX)
                return -EINVAL;
        int r = call_check_unanswered(call);
        if (r < 0)
                return r;
        /* An answer that rests on a lookup which failed for lack of memory could be wrong. */
        r = input_error(&call->input);
        return r < 0 ? r : buffer_error(&call->response.fields);
}

/* The last step of an answer that can fail. */
static int commit_answer(lull_request *call, int status, const char *type, BodyKind kind) {
        Response *response = &call->response;
        int r = buffer_error(&response->bytes);
        if (r >= 0 && type && !fields_get(&response->fields, "Content-Type"))
                r = add_field(&response->fields, "Content-Type", type);
        if (r < 0) {
                buffer_clear(&response->bytes);
                return r;
        }
        response->status = status;
        response->kind = kind;
        response->length = kind == BODY_STREAM ? LENGTH_UNKNOWN : 0;
        call->state.answer = ANSWER_COMPLETE;
        call_changed(call);
        return 0;
}

int lull_respond(lull_request *request, int status, const char *type, const void *body, size_t size) {
        if (!request || (!body && size > 0))
                return -EINVAL;
        CALL_GUARD(request);
        int r = check_answer(request, status);
        if (r < 0)
                return r;
        buffer_append(&request->response.bytes, body, size);
        return commit_answer(request, status, type, BODY_BYTES);
}

int lull_respondf(lull_request *request, int status, const char *type, const char *format, ...) {
        if (!request || !format)
                return -EINVAL;
        CALL_GUARD(request);
        int r = check_answer(request, status);
        if (r < 0)
                return r;
        va_list arguments;
        va_start(arguments, format);
        buffer_vprintf(&request->response.bytes, format, arguments);
        va_end(arguments);
        return commit_answer(request, status, type, BODY_BYTES);
}

static int answer_with_file(lull_request *call, int status, const char *type, int *fd, off_t size) {
        off_t offset = lseek(*fd, 0, SEEK_CUR);
        if (offset < 0)
                return negative_errno();
        int r = commit_answer(call, status, type, BODY_FILE);
        if (r < 0)
                return r;
        call->response.fd = take_fd(fd);
        call->response.offset = (uint64_t) MIN(offset, size);
        call->response.length = (uint64_t) size - call->response.offset;
        return 0;
}

static int answer_with_pipe(lull_request *call, int status, const char *type, int *fd, int flags) {
        if (fcntl(*fd, F_SETFL, flags | O_NONBLOCK) < 0)
                return negative_errno();
        int r = commit_answer(call, status, type, BODY_STREAM);
        if (r < 0)
                return r;
        call->source_fd = take_fd(fd);
        return 0;
}

int lull_respond_fd(lull_request *request, int status, const char *type, int fd) {
        CLEANUP(closep) int owned = fd;
        if (!request)
                return -EINVAL;
        struct stat file;
        int flags = fcntl(owned, F_GETFL);
        if (flags < 0 || (flags & O_PATH) || (flags & O_ACCMODE) == O_WRONLY || fstat(owned, &file) < 0)
                return -EBADF;

        CALL_GUARD(request);
        int r = check_answer(request, status);
        if (r < 0)
                return r;
        if (S_ISREG(file.st_mode))
                return answer_with_file(request, status, type, &owned, file.st_size);
        if (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode))
                return answer_with_pipe(request, status, type, &owned, flags);
        return -EBADF;
}

int lull_respond_stream(lull_request *request, int status, const char *type) {
        if (!request)
                return -EINVAL;
        CALL_GUARD(request);
        int r = check_answer(request, status);
        if (r >= 0)
                r = commit_answer(request, status, type, BODY_STREAM);
        if (r >= 0)
                request->state.answer = ANSWER_STREAMING;
        return r;
}

static int check_writable(const lull_request *call) {
        if (call->state.gone)
                return -ECONNRESET;
        if (call->state.answer != ANSWER_STREAMING)
                return call->state.answer == ANSWER_NONE ? -EINVAL : -EALREADY;
        return buffer_size(&call->unsent) >= STREAM_UNSENT_MAX ? -EAGAIN : 0;
}

/* A handler may lend its request to others. If the loop waited for room, nobody would make any. */
static bool caller_may_wait(const lull_request *call) {
        return call->route->action.blocking && !call->state.deferred &&
               pthread_equal(pthread_self(), call->worker);
}

int lull_stream_write(lull_request *request, const void *data, size_t size) {
        if (!request || (!data && size > 0))
                return -EINVAL;
        CALL_GUARD(request);

        /* The adapter gives up on a client that stops reading, which ends this wait. */
        int r = check_writable(request);
        while (r == -EAGAIN && caller_may_wait(request)) {
                pthread_cond_wait(&request->room, &request->lock);
                r = check_writable(request);
        }
        if (r == -EAGAIN)
                request->state.wants_room = true;
        if (r < 0)
                return r;

        bool was_empty = buffer_size(&request->unsent) == 0;
        buffer_append(&request->unsent, data, size);
        if (was_empty)
                call_changed(request);
        return buffer_error(&request->unsent);
}
