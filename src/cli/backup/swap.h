/* Puts a service's files and data in place of what is there, so that all of it can be taken back.
 *
 * Each change is noted in a journal before it is made. Nothing is deleted or overwritten: it is renamed, so
 * the way back needs no room on any disk, and can itself be cut short and begun again. */
#pragma once

#include <sys/stat.h>

#include "cli/backup/facts.h"
#include "cli/service/layout.h"

typedef enum SwapState {
        SWAP_NONE,
        SWAP_PENDING,
        SWAP_COMMITTED, /* in these two, only swap_tidy() is left to do */
        SWAP_UNDONE,
} SwapState;

/* Starts as SWAP_CLOSED. */
typedef struct Swap {
        const Layout *layout;
        const char *home; /* of the state folders */
        int folder;       /* of the journal; it is locked */
        SwapState state;
        Facts journal;
        bool has_stranded_dump; /* the way back could not load it */
} Swap;

#define SWAP_CLOSED ((Swap){ .folder = -1 })

/* Waits for whoever else has it open, and reads the journal that a killed command has left. */
int swap_open(Swap *swap, const Layout *layout, Error *error);
void swap_close(Swap *swap);

bool swap_is_pending(const Layout *layout);

int swap_begin(Swap *swap, Error *error);

/* Notes a step that only the caller can take back. The keys are in swap.c. */
int swap_note(Swap *swap, const char *key, const char *word, Error *error);

/* A subfolder of the place where what is replaced is kept. The first makes and opens it. */
int swap_provide_part(Swap *swap, const char *part, Error *error);
const char *swap_part_path(const Swap *swap, const char *part);

/* Makes a missing folder, in one that exists. */
int swap_make_folder(Swap *swap, const char *path, const struct stat *like, Error *error);

/* Brings the folder at `name` in `parent` to the disk of `path`, which must exist. Nothing there changes yet.
 */
int swap_stage_folder(Swap *swap, const char *path, int parent, const char *name, Error *error);

/* Exchanges the contents of all staged folders. The folders themselves stay, as they may be mounted. */
int swap_enter_folders(Swap *swap, Error *error);

/* Before anyone changes, makes or deletes the file. */
int swap_protect_file(Swap *swap, const char *path, Error *error);

/* Each protects it first. `like` has the owner, the mode and the time. */
int swap_put_file(Swap *swap, const char *path, const Buffer *contents, const struct stat *like,
                  Error *error);
int swap_put_link(Swap *swap, const char *path, const char *target, Error *error);
int swap_delete_file(Swap *swap, const char *path, Error *error);

/* Takes back the folders and the files. */
int swap_revert(Swap *swap, Error *error);

/* Waits for the disks, and goes to SWAP_COMMITTED or SWAP_UNDONE. */
int swap_conclude(Swap *swap, SwapState state, Error *error);

/* Removes the journal and what is of no more use. Adds the folders in which something is kept. */
void swap_tidy(Swap *swap, Strings *kept);
