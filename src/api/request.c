/* The public functions that read a request. */
#include <sys/socket.h>

#include "api/call.h"
#include "api/form.h"

/* Headers older than Linux 6.5 lack the option. */
#ifndef SO_PEERPIDFD
#if defined(__hppa__)
#define SO_PEERPIDFD 0x404B
#elif defined(__sparc__)
#define SO_PEERPIDFD 0x56
#else
#define SO_PEERPIDFD 77
#endif
#endif

const char *lull_request_method(lull_request *request) {
        return request ? call_input(request)->method : NULL;
}

const char *lull_request_path(lull_request *request) {
        return request ? call_input(request)->path : NULL;
}

const char *lull_request_param(lull_request *request, const char *name) {
        return request && name ? form_get(&call_input(request)->parameters, name) : NULL;
}

const char *lull_request_query(lull_request *request, const char *name) {
        if (!request)
                return NULL;
        const Input *input = call_input(request);
        return name ? form_get(&input->arguments, name) : input->query;
}

const char *lull_request_form(lull_request *request, const char *name) {
        if (!request || !name)
                return NULL;
        CALL_GUARD(request);
        Input *input = call_input(request);
        input_decode_form(input);
        return form_get(&input->form, name);
}

const char *lull_request_header(lull_request *request, const char *name) {
        if (!request || !name)
                return NULL;
        const Buffer *fields = &call_input(request)->fields;
        return buffer_error(fields) < 0 ? NULL : fields_get(fields, name);
}

const char *lull_request_body(lull_request *request, size_t *size) {
        if (!request)
                return NULL;
        if (size)
                *size = buffer_size(&request->input.body);
        return buffer_data(&request->input.body);
}

const char *lull_request_address(lull_request *request) {
        return request ? call_input(request)->address.text : NULL;
}

int lull_request_peer(lull_request *request, uid_t *uid, gid_t *gid, pid_t *pid) {
        if (!request)
                return -EINVAL;
        const Peer *peer = &call_input(request)->peer;
        if (!peer->local)
                return -ENODATA;
        if (uid)
                *uid = peer->uid;
        if (gid)
                *gid = peer->gid;
        if (pid)
                *pid = peer->pid;
        return 0;
}

int lull_request_peer_pidfd(lull_request *request) {
        int r = lull_request_peer(request, NULL, NULL, NULL);
        if (r < 0)
                return r;
        if (request->input.relayed)
                return -EOPNOTSUPP;

        /* The lock keeps the loop from letting go of the connection meanwhile. */
        CALL_GUARD(request);
        r = call_check_unanswered(request);
        if (r < 0)
                return r;
        int pidfd = -1;
        socklen_t size = sizeof(pidfd);
        if (getsockopt(request->client_fd, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) < 0)
                return errno == ENOPROTOOPT ? -EOPNOTSUPP : negative_errno();
        return pidfd;
}
