/* The properties of the examined units. A failure gives an empty value, and is kept in the exam's error. */
#pragma once

#include "cli/doctor/exam.h"

/* A unit with one of its interfaces. */
typedef enum Part {
        SOCKET_UNIT,
        SOCKET,
        SERVICE_UNIT,
        SERVICE,
} Part;

/* "socket" or "service" */
const char *part_suffix(Part part);

const char *property_text(Exam *exam, Part part, const char *name);

/* `type` is as for unit_get_number(). */
uint64_t property_number(Exam *exam, Part part, const char *name, char type);

/* Adds every string in a value, however deep it lies, and returns how many values of any type there are. */
size_t property_strings(Exam *exam, Part part, const char *name, const char *signature, Strings *strings);

/* Adds the unit's file and its drop-ins. `part` is one of the two _UNIT. */
void unit_list_files(Exam *exam, Part part, Strings *files);

/* The account of the service, with the groups that its unit adds. */
void exam_read_account(Exam *exam, Account *account);
