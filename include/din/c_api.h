/* din's C interface: load a model, and score or rank from raw ids.
 *
 * Any number of threads may use one model at once. A function that can fail returns NULL, or an error that the caller
 * frees; nothing is thrown and nothing ends the process. No function keeps a pointer that it is given.
 */
#ifndef DIN_C_API_H
#define DIN_C_API_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct din_error din_error;
typedef struct din_model din_model;

/* 2 for bad input or a bad model file, and 1 for a failure while running: the commands' exit statuses. */
int din_error_status(const din_error* error);
/* It lasts as long as the error. */
const char* din_error_message(const din_error* error);
void din_error_free(din_error* error);

const char* din_version(void);

/* What `values` points to. An id is its text, so 7, 7.0 and "7" are one id. */
enum {
  DIN_TEXT = 1,  /* const char*, in UTF-8; NULL or "" is missing */
  DIN_INT64 = 2, /* int64_t */
  DIN_DOUBLE = 3 /* double; NaN is missing */
};

typedef struct din_column {
  const char* name; /* as in the model's config */
  int type;
  const void* values;
  int64_t value_count;
  /* NULL for one value a row. For a list a row: rows + 1 offsets from 0, and row r has offsets[r] up to offsets[r + 1].
   * A history runs from oldest to newest. */
  const int64_t* offsets;
  /* NULL, unless each item of those lists is a list itself: then offsets[rows] + 1 offsets into the values. */
  const int64_t* inner_offsets;
} din_column;

typedef struct din_table {
  int64_t rows;
  int64_t column_count;
  const din_column* columns;
} din_table;

enum {
  DIN_NO_VERIFY = 1,   /* din_load: do not read all of a large model to check it for damage */
  DIN_EXCLUDE_SEEN = 2 /* din_rank: leave out the candidates that a row's history holds */
};

/* `path` is a model/ folder, or its run's. `device` is "auto", "cpu" or "cuda"; NULL is "auto". `threads` share the
 * work of one call; 0 is all cores. Calls that run beside that one use only their own thread or, on a GPU, wait. */
din_error* din_load(const char* path, const char* device, int threads, int flags, din_model** model);
/* Loads the same path again. Calls under way end on the old model, which stays in use if this fails. */
din_error* din_reload(din_model* model);
/* No call on it may be under way. */
void din_free(din_model* model);
/* "cpu" or "cuda". */
const char* din_device(const din_model* model);

/* Writes each row's click probability or, for a model with tasks, their blend. */
din_error* din_score(const din_model* model, const din_table* rows, float* scores);

/* For each row, writes the `top` best candidates: their places among the candidates, from 0, and their scores. Both
 * arrays are [rows, top], best first, with ties in the candidates' order. Where too few are left, the place is -1 and
 * the score NaN. The candidates have the item's columns, and any other that the rows lack. */
din_error* din_rank(const din_model* model, const din_table* rows, const din_table* candidates, int64_t top, int flags,
                    int64_t* places, float* scores);

/* The named tasks of the model as it is loaded now. A model without "tasks" in its config has none. */
int64_t din_task_count(const din_model* model);
/* No task's name takes more bytes, with its final zero. */
enum { DIN_TASK_NAME_SIZE = 101 };
/* Copies a task's name to `name`, which has room for DIN_TASK_NAME_SIZE bytes. */
din_error* din_task_name(const din_model* model, int64_t task, char* name);

/* Writes the scores of the `count` tasks that `names` names, as [rows, count]. A number is in its label's own unit. */
din_error* din_score_tasks(const din_model* model, const din_table* rows, const char* const* names, int64_t count,
                           float* scores);

/* Weights for some tasks in the blend. The other tasks keep those of the model's config. */
typedef struct din_blend {
  int64_t count;
  const char* const* names;
  const double* weights;
} din_blend;

/* As din_score and din_rank, with that blend. NULL is the model's own. */
din_error* din_score_blend(const din_model* model, const din_table* rows, const din_blend* blend, float* scores);
din_error* din_rank_blend(const din_model* model, const din_table* rows, const din_table* candidates, int64_t top,
                          int flags, const din_blend* blend, int64_t* places, float* scores);

/* A model's log and catalogue, held in memory. Any number of threads may use one at once. It keeps the model as it was
 * loaded then, whatever becomes of that. */
typedef struct din_log din_log;

/* As din_score's flags of those names. Only `events` must not be NULL. */
typedef struct din_log_files {
  const char* events;
  const char* items;
  const char* users;
  const char* earlier;
  const char* item_vectors;
  const char* as_of;
  const char* block;
  const char* catalogue_where;
} din_log_files;

din_error* din_open_log(const din_model* model, const din_log_files* files, din_log** log);

/* No call on it may be under way. */
void din_free_log(din_log* log);

/* Writes a user's `top` best items and their scores, as of the log's end. They come from the catalogue or, unless it is
 * NULL, from the `count` ids of `candidates`. An item points to the log's own text, or to that candidate. Where too few
 * are left, it is NULL and its score NaN. With DIN_EXCLUDE_SEEN, none is from the user's past. */
din_error* din_top(din_log* log, const char* user, const char* const* candidates, int64_t count, int64_t top, int flags,
                   const char** items, float* scores);

/* Does what din_serve does with a request to /rank, /similar, /events, /items or /users, and gives the JSON of its
 * answer. `body` is JSON, or NULL for a DELETE. A request without a time is for the log's end. What is posted lasts
 * only as long as the log. */
din_error* din_call(din_log* log, const char* method, const char* path, const char* body, char** answer);
void din_free_answer(char* answer);

/* Writes the `parts` row indices that an exported ONNX graph takes for an id of a hashed table. */
din_error* din_hash_rows(const char* id, int64_t table_rows, int64_t parts, int64_t* rows);
/* The same, for a model whose data.ids is "as_written" or absent. There "True" and "true" are two ids. */
din_error* din_hash_rows_as_written(const char* id, int64_t table_rows, int64_t parts, int64_t* rows);

#ifdef __cplusplus
}
#endif

#endif
