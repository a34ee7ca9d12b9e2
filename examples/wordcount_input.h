/* Divides files among readers by bytes, and cuts them into words. */
#ifndef WORDCOUNT_INPUT_H
#define WORDCOUNT_INPUT_H

#include <stddef.h>
#include <stdint.h>

/* For reader 0 to call. Finds the size of each file, or 0 for one that cannot be divided, such as a pipe, standard
 * input or a file in /proc. Names each file that cannot be read on stderr, and then returns false. */
bool input_survey(char *const *paths, size_t files, uint64_t *sizes);

/* Calls `visit` for each word that starts in this reader's share of the bytes. Reader 0 also takes the files that
 * cannot be divided. An error ends the process, naming the file. */
typedef void input_word_fn(const char *word, size_t size, void *arg);
void input_read_share(char *const *paths, size_t files, const uint64_t *sizes, int reader, int readers,
                      input_word_fn *visit, void *arg);

#endif
