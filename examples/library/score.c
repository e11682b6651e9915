/* Scores two rows with a model of the dien layout: score_in_c MODEL */
#include <din/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const char* users[] = {"u0", "u1"};
  const char* items[] = {"i4", "i2"};
  const char* categories[] = {"c1", "c2"};
  const char* past_items[] = {"i3", "i0", "i1", "i5", "i5"};
  const char* past_categories[] = {"c0", "c0", "c1", "c2", "c2"};
  const int64_t offsets[] = {0, 3, 5}; /* three events for the first row, and two for the second */
  const din_column columns[] = {{"user", DIN_TEXT, users, 2, NULL, NULL},
                                {"item", DIN_TEXT, items, 2, NULL, NULL},
                                {"category", DIN_TEXT, categories, 2, NULL, NULL},
                                {"item_history", DIN_TEXT, past_items, 5, offsets, NULL},
                                {"category_history", DIN_TEXT, past_categories, 5, offsets, NULL}};
  const din_table rows = {2, 5, columns};

  din_model* model = NULL;
  float scores[2];
  din_error* error = din_load(argc > 1 ? argv[1] : "model", "auto", 0, 0, &model);
  if (error == NULL) error = din_score(model, &rows, scores);
  din_free(model);
  if (error != NULL) {
    const int status = din_error_status(error);
    fprintf(stderr, "error: %s\n", din_error_message(error));
    din_error_free(error);
    return status;
  }
  printf("%.9g\n%.9g\n", scores[0], scores[1]);
  return 0;
}
