/* Assembles a small BPF program, and attaches it to a cgroup. It then lives as long as that cgroup does, with
 * no process behind it. */
#pragma once

#include <linux/bpf.h>

#include "base/error.h"

enum {
        PROGRAM_LENGTH_MAX = 128,
        PROGRAM_LABELS_MAX = 8,
};

/* The kernel's calling convention. A call leaves only the KEPT ones and FRAME as they were. */
typedef enum Register {
        RESULT,
        ARGUMENT_1, /* at the start: the program's context */
        ARGUMENT_2,
        ARGUMENT_3,
        ARGUMENT_4,
        ARGUMENT_5,
        KEPT_1,
        KEPT_2,
        KEPT_3,
        KEPT_4,
        FRAME, /* the end of the stack */
} Register;

/* Starts zeroed, but for the first three. A label is any number below PROGRAM_LABELS_MAX. */
typedef struct Program {
        const char *name; /* up to 15 letters, digits and underscores */
        enum bpf_prog_type type;
        enum bpf_attach_type hook;

        struct bpf_insn code[PROGRAM_LENGTH_MAX];
        size_t length;
        size_t labels[PROGRAM_LABELS_MAX];
} Program;

/* `width` is BPF_B, BPF_H, BPF_W or BPF_DW. */
void emit_load(Program *program, int width, Register to, Register base, int offset);
void emit_store(Program *program, int width, Register base, int offset, Register from);
void emit_copy(Program *program, Register to, Register from);
void emit_set(Program *program, Register to, int32_t number);
void emit_compute(Program *program, int operation, Register target, int32_t number); /* such as BPF_ADD */
void emit_stack_address(Program *program, Register to, int offset);
void emit_clear_stack(Program *program, int size); /* its last `size` bytes, a multiple of 8 */
void emit_map(Program *program, Register to, int map);
void emit_call(Program *program, enum bpf_func_id function);
void emit_return(Program *program, int32_t verdict);

/* `test` is such as BPF_JEQ. The first compares 32 bits. */
void emit_jump_if(Program *program, Register value, int test, uint32_t number, int label);
void emit_jump_if_null(Program *program, Register pointer, int label);
void emit_jump(Program *program, int label);
void emit_label(Program *program, int label);

/* The cgroup is an open folder. Other programs at that hook stay, and each of them can refuse. */
int program_attach(const Program *program, int cgroup, Error *error);

/* 1 if the cgroup has a program of that name at the hook, or any for NULL; else 0; or why the kernel would
 * not tell. */
int program_is_attached(const char *name, enum bpf_attach_type hook, int cgroup);

/* A set that forgets its oldest member when it is full. Returns its descriptor. */
int map_make_recent(uint32_t key_size, uint32_t capacity);
