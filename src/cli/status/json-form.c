/* Surveys as JSON. What does not apply or is not known is null, and no key is ever left out. */
#include "base/json.h"
#include "cli/status/forms.h"

static void write_if(Json *json, const char *key, bool known, uint64_t number) {
        if (known)
                json_number(json, key, number);
        else
                json_null(json, key);
}

static void write_span(Json *json, const char *key, Usec span) {
        write_if(json, key, span != FOREVER, span / MSEC);
}

static void write_app(Json *json, const AppStatus *app) {
        json_begin_object(json, NULL);
        json_string(json, "name", app->name);
        json_string(json, "state", app->state);
        json_string(json, "awake_because", app->awake_because);
        json_string(json, "last_error", app->last_error);
        write_if(json, "pid", app->pid > 0, (uint64_t) app->pid);
        json_number(json, "instances", app->instances);
        json_number(json, "active", app->active);
        json_number(json, "queued", app->queued);
        json_number(json, "requests", app->requests);
        json_number(json, "starts", app->starts);
        json_number(json, "failures", app->failures);
        write_span(json, "sleeps_in_ms", app->sleeps_in);
        json_number(json, "naps", app->naps);
        json_string(json, "nap_obstacle", app->nap_obstacle);
        json_string(json, "rests_because", app->rests_because);
        json_end_object(json);
}

static void write_survey(Json *json, const Survey *survey) {
        const Status *status = &survey->status;
        bool awake = survey_is_awake(survey);
        json_begin_object(json, NULL);
        json_string(json, "name", survey->name);
        json_string(json, "state", status->state);
        write_if(json, "pid", awake, (uint64_t) status->pid);
        write_if(json, "generation", !survey->partial, status->generation);
        write_if(json, "requests", !survey->partial, status->requests);
        write_if(json, "connections", !survey->partial, status->connections);
        json_string(json, "awake_because", status->awake_because);
        json_string(json, "last_error", status->last_error);
        json_string(json, "release", status->release);
        json_string(json, "degraded", status->degraded);
        write_if(json, "memory_bytes", survey->memory != MEMORY_UNKNOWN, survey->memory);
        write_span(json, "uptime_ms", awake && !survey->partial ? status->uptime : FOREVER);
        write_span(json, "last_request_ms", status->last_request);
        write_span(json, "sleeps_in_ms", status->sleeps_in);
        write_span(json, "asleep_for_ms", survey->asleep_for);
        json_begin_array(json, "apps");
        for (size_t i = 0; i < status->n_apps; i++)
                write_app(json, &status->apps[i]);
        json_end_array(json);
        json_end_object(json);
}

void survey_write_json(const Survey *survey, Buffer *out) {
        write_survey(&(Json){ .out = out }, survey);
        buffer_append_char(out, '\n');
}

void surveys_write_json(const Survey *surveys, size_t count, Buffer *out) {
        Json json = { .out = out };
        json_begin_array(&json, NULL);
        for (size_t i = 0; i < count; i++)
                write_survey(&json, &surveys[i]);
        json_end_array(&json);
        buffer_append_char(out, '\n');
}
