/* Permutations: that they are permutations, and that all orders are equally likely. Their layouts
 * are checked with those of the other calls. */
#include "../statistics/fit.h"

#include <isodrop/streams.h>
#include <stdlib.h>
#include <string.h>

/* Entries from `origin` on of rows of length n, or those that `ids` names. The host's memory is the
 * target's, and holds them until the next call. */
static const int64_t *entries(test_target *target, int round, int64_t rows, int64_t n,
                              int64_t origin, const int64_t *ids, int64_t count) {
    isodrop_draw draw = isodrop_at((uint64_t)n, (uint64_t)round, 0);
    draw.global_shape[0] = rows;
    draw.global_shape[1] = n;
    draw.origin[1] = origin;
    draw.ids[1] = ids;
    void *memory = target_arena(target, (size_t)(rows * count) * sizeof(int64_t));
    const isodrop_tensor out = isodrop_matrix(memory, ISODROP_I64, rows, count, count);
    assert_ok(isodrop_permutation(target->context, &draw, &out));
    return memory;
}

static const int64_t *whole_rows(test_target *target, int round, int64_t rows, int64_t n) {
    return entries(target, round, rows, n, 0, NULL, n);
}

/* ---- Values ---- */

/* The grid changes its width just above each power of 4. */
static void permutations_of_any_length_equal_the_reference(test_target *target) {
    uint64_t state = 1;
    for (int i = 0; i < 63 * 3 * 2; i++) {
        const int64_t n = (int64_t)((uint64_t)INT64_MAX >> i / 6) + (i < 6 ? -(i / 2) : i / 2 % 3);
        const int64_t count = n < 150 ? n : 150,
                      origins[] = {0, n - count, random_between(&state, 0, n - count)};
        const call_layout layout = {2,
                                    {2, count},
                                    .global_shape = {2, n},
                                    .origin = {0, RANDOM_PICK(&state, origins)},
                                    .id_axes = random_one_in(&state, 3) ? 2 : 0};
        test_case c = case_of(call_in_layout(&(call_form){.op = OP_PERMUTATION},
                                             i % 2 ? ISODROP_I32 : ISODROP_I64, &layout));
        case_place(&c, &layout);
        c.call.draw.key = random_key(&state, count);
        c.seed = random_next(&state);
        if (sampled(6))
            expect_case(target, &c);
    }
}

static void each_row_holds_each_entry_once(test_target *target) {
    static const int64_t longer[] = {1023, 1024, 1025, 4097, 65537, 1000003};
    enum { SHORT = 300, ROWS = 2 };
    bool *seen = host_blank(1000003);
    for (size_t i = 1; i < SHORT + (test_is_quick() ? 3 : LENGTH(longer)); i++) {
        const int64_t n = i < SHORT ? (int64_t)i : longer[i - SHORT];
        const int64_t *found = whole_rows(target, 0, ROWS, n);
        for (int64_t row = 0; row < ROWS; row++) {
            memset(seen, false, (size_t)n);
            for (int64_t k = 0; k < n; k++) {
                assert_in_range(found[row * n + k], 0, n - 1);
                seen[found[row * n + k]] = true;
            }
            assert_null(memchr(seen, false, (size_t)n));
            const isodrop_key of_the_row = {(uint64_t)n, 0, (uint64_t)(row * n)};
            assert_int_equal(isodrop_permuted(of_the_row, n, n / 2), found[row * n + n / 2]);
        }
    }
}

/* ---- Chances ---- */

/* How many later entries are smaller than entry k. */
static int64_t inversions_of(const int64_t *row, int64_t n, int64_t k) {
    int64_t count = 0;
    for (int64_t later = k + 1; later < n; later++)
        count += row[later] < row[k];
    return count;
}

/* From 0 to n! - 1. */
static int64_t number_of_order(const int64_t *row, int64_t n) {
    int64_t number = 0;
    for (int64_t k = 0; k < n; k++)
        number = number * (n - k) + inversions_of(row, n, k);
    return number;
}

static void all_orders_of_a_few_are_equally_likely(test_target *target) {
    for (int64_t n = 2, orders = 2; n <= (test_is_quick() ? 5 : 7); orders *= ++n) {
        int64_t *counts = fit_counts((size_t)orders);
        for (int round = 0; round < fit_rounds(); round++) {
            const int64_t *found = whole_rows(target, round, fit_size(), n);
            for (int64_t row = 0; row < fit_size(); row++)
                counts[number_of_order(found + row * n, n)]++;
        }
        expect_fit(counts, NULL, (size_t)orders, "orders of %d", (int)n);
    }
}

/* pytorch#54113: some orders of a short array never came. */
static void consecutive_seeds_give_all_orders_of_3(test_target *target) {
    int64_t counts[6] = {0};
    (void)target;
    for (uint64_t seed = 0; seed < 60000; seed++) {
        int64_t row[3];
        for (int k = 0; k < 3; k++)
            row[k] = isodrop_permuted((isodrop_key){seed, 0, 0}, 3, k);
        counts[number_of_order(row, 3)]++;
    }
    expect_fit(counts, NULL, 6, "orders of 3, by seed");
}

/* A Feistel network with xor gives only even orders. Each n is short of its grid, or fills it. */
static void odd_orders_are_as_likely_as_even_ones(test_target *target) {
    static const int64_t lengths[] = {9, 15, 16, 25, 64, 65, 80};
    const int64_t rows = fit_size() / 16;
    for (size_t i = 0; i < LENGTH(lengths); i++) {
        const int64_t n = lengths[i];
        int64_t counts[2] = {0};
        for (int round = 0; round < fit_rounds(); round++) {
            const int64_t *found = whole_rows(target, round, rows, n);
            for (int64_t row = 0; row < rows; row++) {
                int64_t inversions = 0;
                for (int64_t k = 0; k < n; k++)
                    inversions += inversions_of(found + row * n, n, k);
                counts[inversions % 2]++;
            }
        }
        expect_fit(counts, NULL, 2, "parity of %d", (int)n);
    }
}

/* Above 32 a pass has half as many rounds. */
static void every_entry_is_as_likely_at_every_place(test_target *target) {
    const int64_t rows = fit_size() / 16;
    for (int64_t n = 31; n <= 34; n++) {
        int64_t *counts = fit_counts((size_t)(n * n));
        for (int round = 0; round < fit_rounds(); round++) {
            const int64_t *found = whole_rows(target, ~round, rows, n);
            for (int64_t e = 0; e < rows * n; e++)
                counts[e % n * n + found[e]]++;
        }
        const double expected = (double)rows * fit_rounds() / (double)n, others = (double)n - 1;
        double sum = 0;
        for (int64_t cell = 0; cell < n * n; cell++)
            sum += ((double)counts[cell] - expected) * ((double)counts[cell] - expected) / expected;
        /* Each place and each entry has a fixed total. */
        expect_deviate(chi_square_deviate(sum * others / (double)n, others * others),
                       "places of %d", (int)n);
    }
}

/* Places in one row of the grid, in one column, and in the last row. A network with too few rounds
 * tends to keep the distance between such places, so that is counted too. */
static void pairs_of_places_are_independent(test_target *target) {
    static const int64_t lengths[] = {17, 33, 64, 80, 257};
    for (size_t i = 0; i < LENGTH(lengths); i++) {
        const int64_t n = lengths[i], places[] = {0, 1, n > 256 ? 32 : n > 64 ? 16 : 8, n - 1};
        enum { PLACES = LENGTH(places) };
        const size_t others = (size_t)n - 1, pairs = (size_t)n * others;
        int64_t *counts = fit_counts(PLACES * pairs), *distances = fit_counts(PLACES * others);
        for (int round = 0; round < fit_rounds(); round++) {
            const int64_t *found = entries(target, round, fit_size(), n, 0, places, PLACES);
            for (const int64_t *row = found; row < found + fit_size() * PLACES; row += PLACES)
                for (size_t p = 1; p < PLACES; p++) {
                    const size_t distance = (size_t)((row[p] - row[0] + n) % n);
                    assert_in_range(distance, 1, others);
                    counts[p * pairs + (size_t)row[0] * others + distance - 1]++;
                    distances[p * others + distance - 1]++;
                }
        }
        for (size_t p = 1; p < PLACES; p++) {
            if (fit_size() * fit_rounds() >= 20 * (int64_t)pairs)
                expect_fit(counts + p * pairs, NULL, pairs, "places 0 and %d of %d", (int)places[p],
                           (int)n);
            expect_fit(distances + p * others, NULL, others, "distance of places 0 and %d of %d",
                       (int)places[p], (int)n);
        }
    }
}

/* They have the same grid, as shards of a data set often do. */
static void nearby_lengths_have_unrelated_orders(test_target *target) {
    (void)target;
    const isodrop_key key = {1, 0, 0};
    int agreements = 0; /* one is expected for each length */
    for (int64_t n = 1000; n < 1020; n++)
        for (int64_t k = 0; k < n; k++)
            agreements += isodrop_permuted(key, n, k) == isodrop_permuted(key, n + 1, k);
    assert_in_range(agreements, 4, 45);
}

static int by_value(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* The last entries of one vast row: they differ, and neighbours share neither high nor low digits.
 */
static void vast_permutations_scatter_neighbours(test_target *target) {
    static const int64_t lengths[] = {((int64_t)1 << 30) + 1, (int64_t)1 << 32, 1000000000000037,
                                      ((int64_t)1 << 62) + 1, INT64_MAX};
    const int64_t count = fit_size();
    int64_t *sorted = host_blank((size_t)count * sizeof *sorted);
    for (size_t i = 0; i < LENGTH(lengths); i++) {
        const int64_t n = lengths[i], sixteenth = n / 16 + 1;
        int64_t high[256] = {0}, low[256] = {0};
        for (int round = 0; round < fit_rounds(); round++) {
            const int64_t *found = entries(target, round, 1, n, n - count, NULL, count);
            for (int64_t k = 0; k < count; k += 2) {
                assert_true(found[k] >= 0 && found[k] < n && found[k + 1] >= 0 && found[k + 1] < n);
                high[found[k] / sixteenth * 16 + found[k + 1] / sixteenth]++;
                low[found[k] % 16 * 16 + found[k + 1] % 16]++;
            }
            if (round == 0)
                memcpy(sorted, found, (size_t)count * sizeof *sorted);
        }
        expect_fit(high, NULL, 256, "high digits of %g", (double)n);
        expect_fit(low, NULL, 256, "low digits of %g", (double)n);
        qsort(sorted, (size_t)count, sizeof *sorted, by_value);
        for (int64_t k = 1; k < count; k++)
            assert_true(sorted[k - 1] < sorted[k]);
    }
}

const test_entry permutation_tests[] = {
    TEST(permutations_of_any_length_equal_the_reference, ON_BACKENDS),
    TEST(each_row_holds_each_entry_once, ON_HOST),
    TEST(all_orders_of_a_few_are_equally_likely, ON_HOST),
    TEST(consecutive_seeds_give_all_orders_of_3, ON_HOST),
    TEST(odd_orders_are_as_likely_as_even_ones, ON_HOST),
    TEST(every_entry_is_as_likely_at_every_place, ON_HOST),
    TEST(pairs_of_places_are_independent, ON_HOST),
    TEST(nearby_lengths_have_unrelated_orders, ON_HOST),
    TEST(vast_permutations_scatter_neighbours, ON_HOST),
    {0},
};
