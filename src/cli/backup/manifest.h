/* What an archive holds, and where. docs/backups.md describes the format. */
#pragma once

#include "cli/backup/checksum.h"
#include "cli/backup/facts.h"

/* Its members, in their order. */
#define ARCHIVE_MANIFEST "lull-backup/manifest"
#define ARCHIVE_SERVICES "lull-backup/services"
#define ARCHIVE_END "lull-backup/end"

/* In a service's folder there, and in that of what a restore has replaced. Below the first two, each thing
 * has its whole path on the host. */
#define PART_FILES "files"
#define PART_DATA "data"
#define PART_DUMPS "dumps"

/* Where a restore keeps what it has replaced. It may lie in a data folder, if that is a disk of its own. */
#define REPLACED_FOLDER ".lull-replaced"

#define TAR_RECORD_SIZE (10 * KIB)
#define MANIFEST_SIZE_MAX (16 * MIB)
#define SETTINGS_SIZE_MAX (4 * MIB) /* of each file in PART_FILES */

extern const FactsFormat manifest_format;

/* The words of a `folder` fact. */
enum {
        FOLDER_PATH,
        FOLDER_KIND,
        FOLDER_ENTRIES,
        FOLDER_ROOM,
        FOLDER_CHECKSUM,
};

static inline Tally folder_tally(const Fact *folder) {
        return (Tally){ fact_number(folder, FOLDER_ENTRIES), fact_number(folder, FOLDER_ROOM),
                        fact_number(folder, FOLDER_CHECKSUM) };
}

/* The facts that follow this `service`, up to the next. They are borrowed, and need no release. */
Facts manifest_section(const Facts *manifest, const Fact *service);
