/* commparams_info: what its views share. */
#ifndef COMMPARAMS_INFO_H
#define COMMPARAMS_INFO_H

#include <commparams.h>

#include <jansson.h>
#include <stdio.h>

#define RANGE_TEXT_MAX 512

enum { EXIT_PROBLEM = 1, EXIT_USAGE = 2 };

typedef enum view {
    VIEW_SUMMARY,
    VIEW_PARAMETERS,
    VIEW_GET,
    VIEW_CHECK,
    VIEW_DUMP,
    VIEW_LIST,
    VIEW_COMPONENTS,
    VIEW_MEMORY,
    VIEW_PEERS
} view;

typedef struct request {
    view view;
    bool json, probe;
    cp_param_level level; /* The most detailed that is shown. */
    int ranks;            /* For VIEW_MEMORY. */
    const char *name;     /* For VIEW_GET. */
    char **patterns;      /* Names or globs, ending with NULL. */
} request;

typedef struct component_report {
    const cp_component_info *info;
    bool probed;
    cp_probe probe;
    char *failure; /* Why the probe failed, or NULL. */
} component_report;

/* The settings and components that a job started here would find. */
typedef struct survey {
    cp_params *params;
    cp_components *components;
    component_report *reports;
    size_t report_count;
    cp_param_problem *problems; /* Of the settings, the plugins and the probes. */
    size_t problem_count;
    const cp_param_info **selected; /* Ends with NULL. */
} survey;

/* ---- survey.c ---- */

void survey_open(survey *found, const request *asked);
void survey_close(survey *found);

/* Whether there is a problem at least this severe. */
bool survey_has(const survey *found, cp_param_severity severity);

bool is_changed(const cp_param_info *info);
bool is_locked(const cp_param_info *info);

/* ---- words.c ---- */

/* These end the program on failure. */
void *must_have(void *allocated);
void must_succeed(cp_status status);

typedef enum style { STYLE_HEADING, STYLE_GOOD, STYLE_BAD, STYLE_FAINT } style;

extern bool use_colour;

/* printf in a style. Control characters in the result, which may come from anywhere, become question marks. */
__attribute__((format(printf, 2, 3))) void print_styled(style chosen, const char *format, ...);
__attribute__((format(printf, 1, 2))) void print_plain(const char *format, ...);

/* A value as a parameter file spells it. */
void print_value(const char *value);

/* Prose broken into lines, each after `indent`. */
void print_wrapped(const char *indent, const char *text);

const char *type_name(cp_param_type type);
const char *level_name(cp_param_level level);
const char *layer_name(cp_param_layer layer);
const char *severity_name(cp_param_severity severity);

/* A JSON string. Text that is not UTF-8 is given as a parameter file spells it. NULL gives null. */
json_t *json_text(const char *text);

/* Prints a document and frees it. */
void print_json(json_t *document, size_t flags);

/* ---- The views ---- */

void show_summary(const survey *found);
void show_components(const survey *found);
void show_parameters(const survey *found);
void show_dump(const survey *found, bool with_absent);
void show_json(const survey *found, view shown);
void show_memory(const survey *found, int ranks, bool json);

/* A parameter's effective value, with its type. */
json_t *json_value(const cp_params *params, const cp_param_info *info);

/* Only rank 0 calls it. */
void show_peers(cp_device *device, int size, bool json);

#endif
