/* Assembles BPF programs, and hands them to the kernel. */
#include "cli/host/bpf.h"

#include <assert.h>
#include <stdio.h>
#include <sys/syscall.h>

enum {
        ATTACHED_MAX = 64, /* the kernel's limit for one hook of a cgroup */
};

static void emit(Program *program, int code, Register to, Register from, int offset, int32_t number) {
        assert(program->length < PROGRAM_LENGTH_MAX);
        program->code[program->length++] = (struct bpf_insn){
                .code = (uint8_t) code,
                .dst_reg = to,
                .src_reg = from,
                .off = (int16_t) offset,
                .imm = number,
        };
}

void emit_load(Program *program, int width, Register to, Register base, int offset) {
        emit(program, BPF_LDX | BPF_MEM | width, to, base, offset, 0);
}

void emit_store(Program *program, int width, Register base, int offset, Register from) {
        emit(program, BPF_STX | BPF_MEM | width, base, from, offset, 0);
}

void emit_copy(Program *program, Register to, Register from) {
        emit(program, BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0);
}

void emit_compute(Program *program, int operation, Register target, int32_t number) {
        emit(program, BPF_ALU64 | operation, target, 0, 0, number);
}

void emit_set(Program *program, Register to, int32_t number) {
        emit_compute(program, BPF_MOV, to, number);
}

void emit_stack_address(Program *program, Register to, int offset) {
        emit_copy(program, to, FRAME);
        emit_compute(program, BPF_ADD, to, offset);
}

void emit_clear_stack(Program *program, int size) {
        for (int offset = -size; offset < 0; offset += (int) sizeof(uint64_t))
                emit(program, BPF_ST | BPF_MEM | BPF_DW, FRAME, 0, offset, 0);
}

/* A 64-bit constant takes two instructions. */
void emit_map(Program *program, Register to, int map) {
        emit(program, BPF_LD | BPF_DW, to, BPF_PSEUDO_MAP_FD, 0, map);
        emit(program, 0, 0, 0, 0, 0);
}

void emit_call(Program *program, enum bpf_func_id function) {
        emit(program, BPF_JMP | BPF_CALL, 0, 0, 0, (int32_t) function);
}

void emit_return(Program *program, int32_t verdict) {
        emit_set(program, RESULT, verdict);
        emit(program, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

/* Until the program is loaded, a jump holds its label in place of the distance. */
void emit_jump_if(Program *program, Register value, int test, uint32_t number, int label) {
        emit(program, BPF_JMP32 | test, value, 0, label, (int32_t) number);
}

void emit_jump_if_null(Program *program, Register pointer, int label) {
        emit(program, BPF_JMP | BPF_JEQ, pointer, 0, label, 0);
}

void emit_jump(Program *program, int label) {
        emit(program, BPF_JMP | BPF_JA, 0, 0, label, 0);
}

void emit_label(Program *program, int label) {
        assert(label < PROGRAM_LABELS_MAX);
        program->labels[label] = program->length;
}

static bool is_jump(const struct bpf_insn *instruction) {
        int class = BPF_CLASS(instruction->code);
        int operation = BPF_OP(instruction->code);
        return (class == BPF_JMP || class == BPF_JMP32) && operation != BPF_CALL && operation != BPF_EXIT;
}

static int bpf_call(enum bpf_cmd command, union bpf_attr *attributes) {
        long result = syscall(SYS_bpf, command, attributes, sizeof(*attributes));
        return result < 0 ? negative_errno() : (int) result;
}

static int program_load(const Program *program) {
        struct bpf_insn code[PROGRAM_LENGTH_MAX];
        for (size_t i = 0; i < program->length; i++) {
                code[i] = program->code[i];
                if (!is_jump(&code[i]))
                        continue;
                assert(program->labels[code[i].off] > i);
                code[i].off = (int16_t) (program->labels[code[i].off] - i - 1);
        }

        union bpf_attr load;
        memset(&load, 0, sizeof(load));
        load.prog_type = program->type;
        load.expected_attach_type = program->hook;
        load.insns = (uintptr_t) code;
        load.insn_cnt = (uint32_t) program->length;
        load.license = (uintptr_t) "";
        (void) snprintf(load.prog_name, sizeof(load.prog_name), "%s", program->name);
        return bpf_call(BPF_PROG_LOAD, &load);
}

int program_attach(const Program *program, int cgroup, Error *error) {
        CLEANUP(closep) int loaded = program_load(program);
        if (loaded < 0)
                return error_set(error, loaded, "the kernel refuses the BPF program %s: %m", program->name);

        union bpf_attr attach;
        memset(&attach, 0, sizeof(attach));
        attach.target_fd = (uint32_t) cgroup;
        attach.attach_bpf_fd = (uint32_t) loaded;
        attach.attach_type = program->hook;
        attach.attach_flags = BPF_F_ALLOW_MULTI;
        int r = bpf_call(BPF_PROG_ATTACH, &attach);
        return r < 0 ? error_set(error, r, "cannot attach the BPF program %s: %m", program->name) : 0;
}

static bool program_has_name(uint32_t id, const char *name) {
        union bpf_attr request;
        memset(&request, 0, sizeof(request));
        request.prog_id = id;
        CLEANUP(closep) int fd = bpf_call(BPF_PROG_GET_FD_BY_ID, &request);
        if (fd < 0)
                return false;

        struct bpf_prog_info info;
        memset(&info, 0, sizeof(info));
        memset(&request, 0, sizeof(request));
        request.info.bpf_fd = (uint32_t) fd;
        request.info.info = (uintptr_t) &info;
        request.info.info_len = sizeof(info);
        return bpf_call(BPF_OBJ_GET_INFO_BY_FD, &request) >= 0 && streq(info.name, name);
}

int program_is_attached(const char *name, enum bpf_attach_type hook, int cgroup) {
        uint32_t ids[ATTACHED_MAX] = { 0 };
        union bpf_attr query;
        memset(&query, 0, sizeof(query));
        query.query.target_fd = (uint32_t) cgroup;
        query.query.attach_type = hook;
        query.query.prog_ids = (uintptr_t) ids;
        query.query.prog_cnt = ELEMENTS(ids);
        int r = bpf_call(BPF_PROG_QUERY, &query);
        if (r < 0)
                return r;
        for (uint32_t i = 0; i < query.query.prog_cnt; i++)
                if (!name || program_has_name(ids[i], name))
                        return 1;
        return 0;
}

int map_make_recent(uint32_t key_size, uint32_t capacity) {
        union bpf_attr create;
        memset(&create, 0, sizeof(create));
        create.map_type = BPF_MAP_TYPE_LRU_HASH;
        create.key_size = key_size;
        create.value_size = 1;
        create.max_entries = capacity;
        return bpf_call(BPF_MAP_CREATE, &create);
}
